"""Decides by name which members of an object are removed, and which keys are masked."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from skewline.events.masking import mask_key
from skewline.events.parsing import Event
from skewline.events.sensitive_names import is_secret_field
from skewline.names import FieldNames, Path, get_name_head, list_ambiguous_heads

MAX_PATH_KEY_LENGTH = 256
_MAX_KEY_RULE_CACHE_BYTES = 4 * 2**20
_PAIR_PREFIX = r"(?i)(?:field|param(?:eter)?|attr(?:ibute)?|property|header|tag)?[_ -]?"
_PAIR_NAME_PATTERN = re.compile(rf"{_PAIR_PREFIX}(?:name|key|k|field)")
# These also occur in a payment, as in {"type": "PIN", "value": 12.5, …}.
_AMBIGUOUS_PAIR_NAME_KEYS = frozenset({"type", "label", "id"})
_PAIR_VALUE_PATTERN = re.compile(rf"{_PAIR_PREFIX}(?:values?|val|v)")


class KeyRules(NamedTuple):
    """What to do with the keys of one object. Events repeat their keys, so this is cached."""

    removed_keys: set[str]
    masked_keys: dict[str, str]
    pair_keys: list[tuple[str, str]]
    """The name key and the value key of an object such as `{"name": "cvv", "value": "123"}`."""


class KeyRuleTable:
    def __init__(self, redact: list[str]) -> None:
        self._redacted_names = redact
        self.redacted_fields = FieldNames(redact, at_any_depth=True) if redact else None
        self._ambiguous_heads, self._event_heads = list_ambiguous_heads(redact), set[str]()
        self._key_rules: dict[tuple[Path, Path], KeyRules | None] = {}
        self._key_rule_bytes = 0

    def set_event_paths(self, paths: Iterable[Path]) -> None:
        """`data.x` removes `x`, as in a CloudEvent, unless the event has a `data.x` of its own."""
        if not self._ambiguous_heads:
            return
        heads = self._ambiguous_heads.intersection(get_name_head(".".join(path)) for path in paths)
        if heads != self._event_heads:
            self._event_heads, self._key_rules, self._key_rule_bytes = heads, {}, 0
            self.redacted_fields = FieldNames(
                self._redacted_names, at_any_depth=True, known_paths=zip(heads)
            )

    def get_rules(self, path: Path, keys: Path) -> KeyRules | None:
        """Return None if no key of the object at `path` is removed, masked or part of a pair."""
        try:
            return self._key_rules[path, keys]
        except KeyError:
            return self._build_key_rules(path, keys)

    def remove_fields(self, node: Event, path: Path, rules: KeyRules) -> Event:
        removed_keys = rules.removed_keys | {
            value_key
            for name_key, value_key in rules.pair_keys
            if type(name := node[name_key]) is str
            and self.is_removed_field((*path, name[-MAX_PATH_KEY_LENGTH:]))
        }
        return {
            key: child
            for key, child in node.items()
            if key not in removed_keys or self._has_retained_member(child, (*path, key))
        }

    def is_removed_pair(self, items: list[Any], path: Path) -> bool:
        """Match `["cvv", "123"]` but not `["pin", "chip"]`, which is a list of names."""
        return (
            len(items) == 2
            and type(items[0]) is str
            and type(items[1]) in (str, int)
            and self.is_removed_field((*path, items[0][-MAX_PATH_KEY_LENGTH:]))
            and not str(items[1]).replace("_", "").isalpha()
        )

    def _has_retained_member(self, value: Any, path: Path) -> bool:
        """An object with a secret's name may hold a feature, such as `cvv.result`."""
        return (
            type(value) is dict
            and is_secret_field(path)
            and not all(self.is_removed_field((*path, key)) for key in value)
        )

    def is_removed_field(self, path: Path) -> bool:
        is_redacted = self.redacted_fields is not None and path in self.redacted_fields
        return is_redacted or is_secret_field(path)

    def _build_key_rules(self, path: Path, keys: Path) -> KeyRules | None:
        value_keys = list(filter(_PAIR_VALUE_PATTERN.fullmatch, keys))
        rules = KeyRules(
            {key for key in keys if self.is_removed_field((*path, key))},
            {key: masked_key for key in keys if (masked_key := mask_key(key)) != key},
            [
                (key, value_key)
                for value_key in value_keys
                for key in keys
                if _PAIR_NAME_PATTERN.fullmatch(key)
                or (path and len(keys) == 2 and key.lower() in _AMBIGUOUS_PAIR_NAME_KEYS)
            ],
        )
        entry_bytes = 512 + sum(len(key) + 64 for key in (*path, *keys))
        self._key_rule_bytes += entry_bytes
        if self._key_rule_bytes > _MAX_KEY_RULE_CACHE_BYTES:
            self._key_rules, self._key_rule_bytes = {}, entry_bytes
        cached_rules = self._key_rules[path, keys] = rules if any(rules) else None
        return cached_rules
