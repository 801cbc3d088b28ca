"""Rejects a field name in an option that matches no field of a file."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import batched, chain
from typing import Any

import msgspec

from skewline.datasets.columns import RowChunk, describe_nearest_names
from skewline.errors import SkewlineError
from skewline.events.parsing import parse_json
from skewline.events.unwrapper import EventUnwrapper, get_envelope_name
from skewline.features.derivations import remove_function_suffix
from skewline.names import FieldNames, Path

_EVENTS_PER_CHECK = 200
_MAX_SPOOL_MEMORY_BYTES = 2**25


@contextmanager
def require_field_names(
    chunks: Iterator[RowChunk],
    names_by_option: Mapping[str, Sequence[str]],
    column_names: Iterable[str],
) -> Iterator[Iterator[RowChunk]]:
    """Read ahead until every name has matched a field, and then yield all of `chunks`.

    `column_names` includes the columns that are not part of an event, such as the label.
    """
    matcher = NameMatcher(names_by_option)
    matcher.match_paths([(name,) for name in column_names])
    with ExitStack() as exit_stack:
        spool = exit_stack.enter_context(tempfile.SpooledTemporaryFile(_MAX_SPOOL_MEMORY_BYTES))
        chunk_count = 0
        while matcher.unmatched_names and (chunk := next(chunks, None)) is not None:
            pickle.dump(chunk, spool)
            chunk_count += 1
            matcher.match_events(chunk.events)
        if matcher.unmatched_names:
            raise SkewlineError(matcher.describe_unmatched_names())
        spool.seek(0)
        yield chain((pickle.load(spool) for _ in range(chunk_count)), chunks)


class NameMatcher:
    """A name may match a field of the plain event, of its envelope, or of the event as it is."""

    def __init__(self, names_by_option: Mapping[str, Sequence[str]]) -> None:
        self.unmatched_names = {
            (option, name): FieldNames(
                [name, get_envelope_name(name), remove_function_suffix(name)],
                at_any_depth=option == "redact",
            )
            for option, names in names_by_option.items()
            for name in names
        }
        self._unwrapper = EventUnwrapper(name for _, name in self.unmatched_names)
        self._known_paths: dict[Path, None] = {}

    def match_paths(self, paths: Iterable[Path]) -> None:
        new_paths = [path for path in paths if path not in self._known_paths]
        self._known_paths |= dict.fromkeys(new_paths)
        self.unmatched_names = {
            key: pattern
            for key, pattern in self.unmatched_names.items()
            if not any(path in pattern for path in new_paths)
        }

    def match_events(self, events: list[bytes]) -> None:
        for batch in batched(events, _EVENTS_PER_CHECK, strict=False):
            keys_by_parent: dict[Path, dict[str, Any]] = defaultdict(dict)
            unwrapped_batch = self._unwrapper.unwrap_values(batch)
            event_parts: list[bytes] = []
            for row, event in unwrapped_batch.events.items():
                event_parts += (
                    unwrapped_batch.values[row] or b"",
                    msgspec.json.encode(event.envelope),
                )
            for event_json in (*event_parts, *batch):
                with suppress(ValueError, RecursionError):
                    _collect_keys(parse_json(event_json), (), keys_by_parent)
            self.match_paths(
                (*parent, key) for parent, keys in keys_by_parent.items() for key in keys
            )
            if not self.unmatched_names:
                return

    def describe_unmatched_names(self) -> str:
        known_names = list(dict.fromkeys(".".join(path) for path in self._known_paths))
        return "\n".join(
            f"the file has no field {name!r} for --{option}; "
            + describe_nearest_names(name, known_names)
            for option, name in self.unmatched_names
        )


def _collect_keys(node: Any, path: Path, keys_by_parent: dict[Path, dict[str, Any]]) -> None:
    if type(node) is dict:
        keys_by_parent[path].update(node)
        for key, child in node.items():
            if type(child) in (dict, list, str):
                _collect_keys(child, (*path, key), keys_by_parent)
    elif type(node) is list:
        for child in node:
            _collect_keys(child, path, keys_by_parent)
    elif type(node) is str and node.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError):
            _collect_keys(parse_json(node.encode()), path, keys_by_parent)
