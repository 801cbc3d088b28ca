"""Searches the archive for a field's value. A row has only the hash of its event's id."""

from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from skewline.admin.erasure.matcher import EventMatcher, find_field_name
from skewline.archive.block_reader import get_id_hashes
from skewline.bus.port import Bus
from skewline.bus.topic_reader import TopicReader
from skewline.features.values import MAX_TEXT_LENGTH, normalize_category, parse_number
from skewline.messages.aggregates import decode_record
from skewline.messages.archive import ArchiveBlock, unpack_schema
from skewline.messages.stored import UnreadableRecordError

type _Masks = tuple[NDArray[np.bool_], NDArray[np.bool_]]
"""The rows that have the value, and the rows that may have it or another value."""


class ArchivedRowSearch:
    def __init__(self, bus: Bus, topic: str, matcher: EventMatcher) -> None:
        self._bus, self._topic, self._matcher = bus, topic, matcher
        self._next_offset = 0
        self.unmatched_count = self.unreadable_block_count = 0
        self.undecided_count = 0
        """The unmatched rows that lack the field, or have it masked, rounded or truncated."""

    def iter_matches(self) -> Iterator[tuple[str, float]]:
        """Yield the id hash and scoring time of each match that no earlier call has read."""
        for block in self._read_blocks():
            schema = unpack_schema(block.schema)
            # From here on, rows have the entity's hash, which erases them without a search.
            if self._matcher.is_entity and find_field_name(
                self._matcher.field_name, schema.entity_names
            ):
                return
            if masks := list(self._match_columns(block)):
                is_match, is_ambiguous = np.any(masks, axis=0)
                self.unmatched_count += int((~is_match).sum())
                self.undecided_count += int((is_ambiguous & ~is_match).sum())
                for id_hash in get_id_hashes(block)[is_match].tolist():
                    yield f"{id_hash:016x}", block.scored_at
            else:
                self.unmatched_count += len(block.flags)
                self.undecided_count += len(block.flags)

    def _read_blocks(self) -> Iterator[ArchiveBlock]:
        if self._bus.get_partition_count(self._topic):
            with closing(TopicReader(self._bus, self._topic, {0: self._next_offset})) as reader:
                for batch in reader.read_to_end():
                    for offset, value in zip(batch.offsets, batch.values, strict=True):
                        self._next_offset = offset + 1
                        try:
                            if value is not None:
                                yield decode_record(value, ArchiveBlock)
                        except UnreadableRecordError:
                            self.unreadable_block_count += 1

    def _match_columns(self, block: ArchiveBlock) -> Iterator[_Masks]:
        """A reason repeats the value of a column, so reasons need no search."""
        schema, row_count = unpack_schema(block.schema), len(block.flags)
        for index, path in enumerate(schema.number_paths):
            if self._matcher.is_field(path):
                numbers = np.frombuffer(block.numbers, "<f4").reshape(row_count, -1)
                yield self._match_numbers(numbers[:, index], schema.number_offsets[index])
        for index, path in enumerate(schema.category_paths):
            if self._matcher.is_field(path):
                indices = np.frombuffer(block.category_indices, "<u2").reshape(-1, row_count)
                is_match, is_ambiguous = self._match_categories(block.category_values[index])
                yield is_match[indices[index]], is_ambiguous[indices[index]]

    def _match_categories(self, values: list[str | int | float | bool | None]) -> _Masks:
        texts = ["" if value is None else normalize_category(value).strip() for value in values]
        value_text = normalize_category(self._matcher.value)
        expected_text = value_text[: MAX_TEXT_LENGTH + 1].strip()
        is_equal = np.array([text == expected_text for text in texts], bool)
        is_masked = np.array(list(map(self._matcher.could_be_value, texts)), bool)
        if len(value_text) > MAX_TEXT_LENGTH:
            # The archive has only a prefix, which other customers' values can share.
            return np.zeros_like(is_equal), is_equal | is_masked
        return is_equal, is_masked

    def _match_numbers(self, differences: NDArray[np.float32], offset: float) -> _Masks:
        no_rows = np.zeros(len(differences), bool)
        if (number := parse_number(self._matcher.value)) is None:
            # In a column of numbers, text is stored as a missing value.
            return no_rows, np.isnan(differences)
        step = 10.0 ** min(int(Decimal(repr(number)).normalize().as_tuple().exponent), 0)
        lower, expected, upper = (np.array([-step, 0, step]) + number - offset).astype("<f4")
        is_equal = differences == expected
        return (is_equal, no_rows) if lower < expected < upper else (no_rows, is_equal)
