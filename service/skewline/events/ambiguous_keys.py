"""Tells whether `data` in the name `data.x` is an object of an event, or its removed envelope.

If an event has both, the unwrapper adds the marker `"envelope.data": null`. Unlike a copy of `x`,
a null is no feature and cannot escape --redact, and it stays with a stored event.
"""

from collections.abc import Iterable
from contextlib import suppress

from skewline.events.raw_members import JSON_ERRORS, find_keys, split_members
from skewline.names import list_ambiguous_heads


def list_ambiguous_keys(names: Iterable[str]) -> list[str]:
    """
    >>> list_ambiguous_keys(["payload.Data.id", "card.id"])
    ['data']
    """
    return sorted({head.partition(".")[0] for head in list_ambiguous_heads(names)})


def get_marker_key(key: str) -> str:
    return f"envelope.{key}"


def may_have_key(json_text: bytes, key: str) -> bool:
    """A fast test, in any letter case. `json_text` may hold several events."""
    return f'"{key}"'.encode() in json_text.lower()


def has_unmarked_key(event_json: bytes, key: str) -> bool:
    """Whether the event has the top-level `key`, in any letter case, and not its marker."""
    if may_have_key(event_json, key):
        with suppress(*JSON_ERRORS):
            members = split_members(event_json)
            return get_marker_key(key) not in members and bool(find_keys(members, key))
    return False
