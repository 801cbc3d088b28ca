"""Decides whether a stored event has a given value in a given field."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from skewline.aggregates.hashing import EntityHasher
from skewline.errors import SkewlineError
from skewline.events.envelopes import OLD_ROW_KEYS, unwrap_event
from skewline.events.masking import MASK
from skewline.events.parsing import Event, InvalidEventError, iter_leaves, parse_event, parse_json
from skewline.events.typed_values import expand_value
from skewline.messages.public import MAX_ID_LENGTH, normalize_id
from skewline.messages.stored_event import StoredEvent
from skewline.names import Path, PathIndex


def parse_match(text: str) -> tuple[str, str]:
    """Return the field and the value of `FIELD=VALUE`. No error holds the value."""
    field_name, _, value = (part.strip() for part in text.partition("="))
    if not field_name or not normalize_id(value):
        raise SkewlineError(
            f"--match must be FIELD=VALUE, with a value of 1 to {MAX_ID_LENGTH} characters"
        )
    if MASK in value:
        raise SkewlineError(
            "the value of --match is masked, and other customers can share a masked form; "
            "pass the unmasked value"
        )
    return field_name, value


def find_field_name(field_name: str, names: Iterable[str]) -> str | None:
    """Return the element of `names` that names the same field as `field_name`."""
    path = PathIndex((name,) for name in names).resolve((field_name,))
    return path[0] if path else None


def hash_entity(entity_name: str, value: str, secret_key: bytes | None) -> str:
    if not (entity_hash := int(EntityHasher(entity_name, secret_key).hash_values([value])[0])):
        raise SkewlineError(
            f"the value of --match is a placeholder for a missing {entity_name}, so it names no "
            "customer; pass the customer's own value"
        )
    return f"{entity_hash:016x}"


def _iter_all_leaves(event: Event) -> Iterator[tuple[Path, Any]]:
    """A stored event may have an envelope, in which the row's previous state is searched too."""
    yield from iter_leaves(event)
    with suppress(InvalidEventError):
        unwrapped_event = unwrap_event(event_json := msgspec.json.encode(event))
        if unwrapped_event.json != event_json:
            yield from iter_leaves(parse_event(unwrapped_event.json))
        envelope = expand_value(parse_json(msgspec.json.encode(unwrapped_event.envelope)))
        for key in envelope.keys() & OLD_ROW_KEYS:
            yield from iter_leaves(envelope[key]) if type(envelope[key]) is dict else ()


def _iter_scalars(path: Path, node: Any) -> Iterator[tuple[Path, Any]]:
    """A leaf can be a list or a deep object. A path has no list indices."""
    if type(node) is list:
        for item in node:
            yield from _iter_scalars(path, item)
    elif type(node) is dict:
        for key, item in node.items():
            yield from _iter_scalars((*path, key), item)
    else:
        yield path, node


class EventMatcher:
    """It also records what the events show of the field."""

    def __init__(self, field_name: str, value: str, entity_hashes: Iterable[str] = ()) -> None:
        self.field_name, self.value = field_name, value
        self._paths, self._entity_hashes = PathIndex([(field_name,)]), set(entity_hashes)
        self._is_field_by_path: dict[tuple[str, ...], bool] = {}
        self.masked_event_ids: set[str] = set()
        """Events whose masked value could be `value`, and that have no hash to decide it."""
        self.partial_case_count = 0
        """Cases from the archive, which did not keep the field."""
        self.is_list_field = False
        self.archived_id_hashes: set[str] = set()
        """Those of the archived rows that have the value."""

    @property
    def is_entity(self) -> bool:
        return bool(self._entity_hashes)

    @property
    def has_seen_field(self) -> bool:
        return any(self._is_field_by_path.values())

    def list_seen_names(self) -> list[str]:
        return [".".join(path) for path in self._is_field_by_path]

    def is_field(self, path: tuple[str, ...]) -> bool:
        if path not in self._is_field_by_path:
            self._is_field_by_path[path] = self._paths.resolve(path) is not None
        return self._is_field_by_path[path]

    def match_event(self, event_id: str, event: dict[str, Any], hashes: dict[str, str]) -> bool:
        texts = []
        for leaf_path, leaf in _iter_all_leaves(event):
            for path, item in _iter_scalars(leaf_path, leaf):
                if self.is_field(path):
                    texts.append((normalize_id(item) or "").strip())
                    self.is_list_field |= type(leaf) is list
        if self.value in texts or not self._entity_hashes.isdisjoint(hashes.values()):
            return True
        if any(map(self.could_be_value, texts)) and not (
            self._entity_hashes and find_field_name(self.field_name, hashes)
        ):
            self.masked_event_ids.add(event_id)
        return False

    def can_search(self, archived_event: StoredEvent) -> bool:
        """An event that was scored with aggregates has a hash of each entity that it had."""
        if self._entity_hashes and archived_event.time is not None:
            return True
        return any(
            self.is_field(path) for path, _ in _iter_all_leaves(parse_event(archived_event.json))
        )

    def could_be_value(self, text: str) -> bool:
        """Masking drops the separators of a card number or an IBAN, so they are ignored."""
        if MASK not in text:
            return False
        prefix, suffix, value = (
            "".join(filter(str.isalnum, part)).casefold()
            for part in (text.partition("*")[0], text.rpartition("*")[2], self.value)
        )
        return value.startswith(prefix) and value.endswith(suffix)
