"""Removes secret and redacted fields and masks values before an event goes to another topic."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from skewline.events.card_fields import CardFieldMasker
from skewline.events.ibans import mask_unchecked_iban
from skewline.events.key_rules import MAX_PATH_KEY_LENGTH, KeyRuleTable
from skewline.events.masking import MASK, mask_key, mask_text, may_need_masking
from skewline.events.parsing import Event, InvalidEventError, parse_event, parse_json
from skewline.events.sensitive_names import is_secret_field
from skewline.messages.public import MAX_NOTE_LENGTH
from skewline.messages.stored_event import SECRET_KEY_BIT, StoredEvent
from skewline.names import Path

__all__ = [
    "MASK",
    "MAX_STORED_EVENT_BYTES",
    "MAX_STORED_EVENT_DEPTH",
    "REDACTION_VERSION",
    "EventRedactor",
    "is_secret_field",
]

REDACTION_VERSION = 3
"""Increment it when the rules remove more, so that stored events are redacted again."""
MAX_STORED_EVENT_BYTES = 256 * 2**10
MAX_STORED_EVENT_DEPTH = 64

# A 12-digit card number that starts with 0 has 11 digits as an integer.
_MIN_CARD_NUMBER = 10**10
_MIN_BASE64_LENGTH = 16
"""The encoded length of the shortest card number."""
_BASE64_PATTERN = re.compile(r"(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?")
_JSON_START_PATTERN = re.compile(r'[\s\ufeff]*+[{\["]')
# The most common text that passes `may_need_masking`: times, and decimals of up to 17 digits.
_HARMLESS_TEXT_PATTERN = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z|[+-]\d\d:?\d\d)?)?"
    r"|-?(?=.{3,18}\Z)\d{1,10}\.\d+"
)


class EventRedactor:
    def __init__(self, redact: Iterable[str], *, is_stateless: bool = False) -> None:
        """If `is_stateless`, the result for an event does not depend on earlier events."""
        self.has_redacted_fields = bool(redact := list(redact))
        self._key_rules = KeyRuleTable(redact)
        self._card_field_masker = CardFieldMasker(is_stateless=is_stateless)

    def observe_events(self, values: Iterable[bytes | None]) -> None:
        """Learn which fields hold card numbers or long ids. It costs as much as redaction."""
        for value in values:
            self.redact_json(value)

    def redact_event(self, event: Event) -> bytes:
        self._key_rules.set_event_paths(
            (key, child_key)
            for key, child in event.items()
            if type(child) is dict
            for child_key in child
        )
        redacted_json = msgspec.json.encode(self._redact_value(event, (), 0))
        if len(redacted_json) > MAX_STORED_EVENT_BYTES:
            raise InvalidEventError(
                "too_large",
                f"the redacted event is {len(redacted_json):,} bytes and exceeds the limit of "
                f"{MAX_STORED_EVENT_BYTES // 1024} KiB",
            )
        return redacted_json

    def redact_json(self, value: bytes | None) -> bytes | None:
        """Return the redacted JSON, or None if `value` is invalid, too large or too deeply nested.

        An event that exceeds the size or depth limit is scored but never queried.
        """
        try:
            return self.redact_event(parse_event(value))
        except InvalidEventError:
            return None

    def redact_stored_event(self, event: StoredEvent) -> StoredEvent | None:
        """Validate and redact a stored event. Return `event` itself if nothing changes."""
        if (redacted_json := self.redact_json(event.json)) is None:
            return None
        event = self.remove_reversible_hashes(event)
        if redacted_json == event.json or (
            len(event.json) <= MAX_STORED_EVENT_BYTES
            and _is_equivalent_json(event.json, parse_event(event.json), redacted_json)
        ):
            return event
        return replace(event, json=redacted_json)

    def remove_reversible_hashes(self, event: StoredEvent) -> StoredEvent:
        """Remove the hashes that were made with the public key before their field was redacted."""
        entity_hashes = tuple(
            (name, entity_hash)
            for name, entity_hash in event.entity_hashes
            if int(entity_hash, 16) & SECRET_KEY_BIT
            or not self._key_rules.is_removed_field((name,))
        )
        is_unchanged = entity_hashes == event.entity_hashes
        return event if is_unchanged else replace(event, entity_hashes=entity_hashes)

    def select_storable_paths(self, paths: Sequence[Path]) -> dict[Path, list[Path]]:
        """Return those that are not always removed, each with the fields that name its value.

        In `{"name": "cvv", "value": "123"}`, the name decides whether the value is removed.
        """
        self._key_rules.set_event_paths(paths)
        keys_by_parent: dict[Path, list[str]] = {}
        for path in paths:
            keys_by_parent.setdefault(path[:-1], []).append(path[-1])
        name_paths: dict[Path, list[Path]] = {path: [] for path in paths}
        for parent, keys in keys_by_parent.items():
            if rules := self._key_rules.get_rules(parent, tuple(keys)):
                for name_key, value_key in rules.pair_keys:
                    name_paths[*parent, value_key].append((*parent, name_key))
                for key in {*rules.removed_keys, *rules.masked_keys}:
                    del name_paths[*parent, key]
        return name_paths

    def is_removed_name(self, name_path: Path, name: Any) -> bool:
        """Whether the value that the field `name_path` names as `name` is removed."""
        return type(name) is str and self._key_rules.is_removed_field(
            (*name_path[:-1], name[-MAX_PATH_KEY_LENGTH:])
        )

    def mask_values(self, path: Path, values: Sequence[Any]) -> list[Any]:
        """Mask scalars of the field `path` as `redact_event` would, and e-mail addresses too."""
        return [
            value
            if type(value) is str
            and (value.isalpha() or not ("@" in value or may_need_masking(value)))
            and (len(value) < _MIN_BASE64_LENGTH or not _decode_base64_text(value))
            else self._mask_scalar(value, path)
            for value in values
        ]

    def mask_note(self, note: str | None) -> str | None:
        """Mask a reviewer's note as an event's text, and its e-mail addresses too."""
        masked_note = mask_key(mask_text(note or "", self._key_rules.redacted_fields))
        # A mask can be longer than the value that it replaces.
        return masked_note[:MAX_NOTE_LENGTH] or None

    def _mask_scalar(self, value: Any, path: Path) -> Any:
        try:
            masked_value = self._redact_value(value, path, len(path))
        except InvalidEventError:
            return MASK
        # MessagePack has no integer of over 64 bits.
        is_too_large = type(masked_value) is int and masked_value.bit_length() > 63
        has_address = type(masked_value) is str and "@" in masked_value
        return mask_key(str(masked_value)) if is_too_large or has_address else masked_value

    def _redact_value(self, value: Any, path: Path, depth: int) -> Any:
        # `_redact_object` skips most leaves, so their depth is checked on the parent.
        if depth + (type(value) is dict) > MAX_STORED_EVENT_DEPTH:
            raise InvalidEventError(
                "too_deep",
                f"the event exceeds the maximum nesting depth of {MAX_STORED_EVENT_DEPTH}",
            )
        value_type = type(value)
        if value_type is dict:
            return self._redact_object(value, path, depth)
        if value_type is list:
            if self._key_rules.is_removed_pair(value, path):
                return [value[0], MASK]
            return [self._redact_value(child, path, depth + 1) for child in value]
        if value_type is str:
            return self._redact_text(value, path, depth)
        if value_type in (int, float) and _MIN_CARD_NUMBER <= value < 1e19 and value == int(value):
            masked_text = self._card_field_masker.mask_long_number(path, str(int(value)))
            return masked_text if masked_text and MASK in masked_text else value
        return value

    def _redact_object(self, node: Event, path: Path, depth: int) -> Event:
        rules = self._key_rules.get_rules(path, tuple(node))
        node = self._key_rules.remove_fields(node, path, rules) if rules else node.copy()
        for key, child in node.items():
            child_type = type(child)
            if child_type is float or child_type is int:
                if child < _MIN_CARD_NUMBER:
                    continue
            elif child_type is str:
                if (child.isalpha() or not may_need_masking(child)) and (
                    len(child) < _MIN_BASE64_LENGTH or not _decode_base64_text(child)
                ):
                    continue
            elif child_type is bool or child is None:
                continue
            node[key] = self._redact_value(child, (*path, key[-MAX_PATH_KEY_LENGTH:]), depth + 1)
        if rules and rules.masked_keys:
            return {rules.masked_keys.get(key, key): child for key, child in node.items()}
        return node

    def _redact_text(self, text: str, path: Path, depth: int) -> str:
        if _HARMLESS_TEXT_PATTERN.fullmatch(text):
            return text
        if masked_iban := mask_unchecked_iban(path, text):
            return masked_iban
        if (number := self._card_field_masker.mask_long_number(path, text)) is not None:
            return number
        if self._card_field_masker.is_embedded_id(path, text, self._key_rules.redacted_fields):
            return text
        if len(text) >= _MIN_BASE64_LENGTH and (decoded_text := _decode_base64_text(text)):
            redacted_text = self._redact_value(decoded_text, path, depth + 1)
            if redacted_text != decoded_text:
                return b64encode(redacted_text.encode()).decode()
        if _JSON_START_PATTERN.match(text):
            try:
                embedded_json = text.encode()
                embedded_value = parse_json(embedded_json)
            except ValueError, RecursionError:
                pass
            else:
                redacted_json = msgspec.json.encode(
                    self._redact_value(embedded_value, path, depth + 1)
                )
                if _is_equivalent_json(embedded_json, embedded_value, redacted_json):
                    return text
                return redacted_json.decode()
        masked_text = mask_text(text, self._key_rules.redacted_fields)
        return self._card_field_masker.mask_other_numbers(path, masked_text)


def _decode_base64_text(text: str) -> str | None:
    """Return None unless `text` is UTF-8 in base64, as an Avro or Protobuf bytes field can be."""
    if len(text) % 4 or not _BASE64_PATTERN.fullmatch(text):
        return None
    try:
        return b64decode(text).decode()
    except ValueError:
        return None


def _is_equivalent_json(original_json: bytes, original_value: Any, redacted_json: bytes) -> bool:
    """A lower quote count reveals a duplicate key, whose first value was never examined."""
    return (
        original_json.count(b'"') == redacted_json.count(b'"')
        and msgspec.json.encode(original_value) == redacted_json
    )
