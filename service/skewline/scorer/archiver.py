"""Writes what was read of each scored event to the archive topic."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from skewline.archive.id_hashes import IdHasher
from skewline.events.redaction import MASK, EventRedactor
from skewline.features.decoder import DecodedBatch
from skewline.features.values import MAX_TEXT_LENGTH, Scalar
from skewline.messages.aggregates import MAX_ARRAY_BYTES, HashArray
from skewline.messages.archive import ArchiveBlock, ModelSummary
from skewline.messages.layout import Field, Layout
from skewline.messages.records import ProducerBatch
from skewline.messages.score_decoding import ReasonMessage
from skewline.model.serving_model import Model
from skewline.names import Path
from skewline.scorer.archived_columns import ArchivedColumns
from skewline.scorer.selection_window import ScoredBatch
from skewline.step_output import StepOutput

type _Category = tuple[list[Scalar], NDArray[np.intp]]
"""The values that occur in a block, and each row's index in them."""


class Archiver:
    def __init__(self, topic: str, redactor: EventRedactor) -> None:
        self._topic, self._redactor, self._id_hasher = topic, redactor, IdHasher()
        self._columns: ArchivedColumns | None = None

    def archive_batch(
        self,
        scored_batch: ScoredBatch,
        decoded_batch: DecodedBatch,
        model: Model | None,
        now: float,
        output: StepOutput,
        *,
        decisions: Sequence[str] | None = None,
        reasons: Sequence[Sequence[ReasonMessage]] | None = None,
    ) -> None:
        """`decisions` and `reasons` have an item for each flagged row, as in `encode_scores`."""
        layout = model.decoder.layout if model else Layout()
        if not self._columns or self._columns.fields is not layout.fields:
            self._columns = ArchivedColumns(layout, scored_batch.aggregates, self._redactor)
        id_hashes = self._id_hasher.hash_events(scored_batch.batch, scored_batch.ids)
        builder = _BlockBuilder(
            self._columns,
            self._redactor,
            scored_batch,
            decoded_batch,
            id_hashes,
            decisions,
            reasons,
        )
        header = {
            "scored_at": now,
            "model": model.record.version if model else None,
            "trained": bool(model and model.is_trained),
            "model_summary": ModelSummary.from_record(model.record) if model else None,
        }
        values = list(builder.encode_blocks(header, 0, len(id_hashes)))
        output.records.append(ProducerBatch(self._topic, [None] * len(values), values))


class _BlockBuilder:
    def __init__(
        self,
        columns: ArchivedColumns,
        redactor: EventRedactor,
        scored_batch: ScoredBatch,
        decoded_batch: DecodedBatch,
        id_hashes: HashArray,
        decisions: Sequence[str] | None,
        reasons: Sequence[Sequence[ReasonMessage]] | None,
    ) -> None:
        self._decisions, self._reasons = decisions, reasons
        self._columns, self._redactor, self._id_hashes = columns, redactor, id_hashes
        self._scored_batch, self._decoded_batch = scored_batch, decoded_batch

    def encode_blocks(self, header: dict[str, Any], start: int, stop: int) -> Iterator[bytes]:
        """Halve the rows until each block fits in a record. Its texts have no fixed size."""
        if stop - start <= self._columns.max_event_count:
            value = self._build_block(header, slice(start, stop)).encode()
            if len(value) <= MAX_ARRAY_BYTES + 2**16 or stop - start == 1:
                yield value
                return
        yield from self.encode_blocks(header, start, middle := (start + stop) // 2)
        yield from self.encode_blocks(header, middle, stop)

    def _build_block(self, header: dict[str, Any], rows: slice) -> ArchiveBlock:
        columns, scored_batch = self._columns, self._scored_batch
        numbers = self._decoded_batch.unscaled_numbers[rows, columns.number_indices]
        categories = {
            field.path: self._encode_category(index, field, rows)
            for index, field in columns.categories.items()
        }
        for path, name_paths in columns.name_paths.items():
            if name_paths and (mask := self._find_removed_rows(name_paths, categories)).any():
                if path in categories:
                    values, indices = categories[path]
                    categories[path] = _drop_unused_values(
                        [*values, None], np.where(mask, len(values), indices)
                    )
                else:
                    numbers = numbers.copy()
                    numbers[mask, columns.number_paths.index(path)] = np.nan
        aggregates = scored_batch.aggregates and scored_batch.aggregates.select_events(rows)
        predictions, flagged_mask = scored_batch.predictions, scored_batch.flagged_mask
        flags = slice(*(int(np.count_nonzero(flagged_mask[:i])) for i in (rows.start, rows.stop)))
        with np.errstate(over="ignore"):
            return ArchiveBlock(
                **header,
                schema=columns.schema,
                id_hashes=_pack(self._id_hashes[rows], "<u8"),
                scores=_pack(
                    predictions.scores[rows] if predictions else np.zeros(len(numbers)), "<f4"
                ),
                flags=_pack(flagged_mask[rows], "u1"),
                decisions=None if self._decisions is None else list(self._decisions[flags]),
                reasons=msgspec.msgpack.encode(self._reasons[flags]) if self._reasons else b"",
                numbers=_pack(
                    numbers - columns.number_offsets if columns.number_offsets.any() else numbers,
                    "<f4",
                ),
                category_values=[values for values, _ in categories.values()],
                category_indices=_pack([indices for _, indices in categories.values()], "<u2"),
                aggregates=_pack(aggregates.values if aggregates else [], "<f4"),
                entity_hashes=_pack(aggregates.hashes if aggregates else [], "<u8"),
                times=_pack(
                    aggregates.times if aggregates and aggregates.entity_names else [], "<f8"
                ),
            )

    def _find_removed_rows(
        self, name_paths: list[Path], categories: dict[Path, _Category]
    ) -> NDArray[np.bool_]:
        masks = (
            np.array([self._redactor.is_removed_name(path, name) for name in categories[path][0]])[
                categories[path][1]
            ]
            for path in name_paths
            if path in categories
        )
        return np.any([*masks], axis=0)

    def _encode_category(self, index: int, field: Field, rows: slice) -> _Category:
        # The code of a missing value is -1, and the code after the known values means any other.
        codes = self._decoded_batch.category_codes[rows, index] + 1
        values: list[Scalar] = [None, *field.category_frequencies, None]
        if field.derivation and field.derivation.function == "domain":
            # A domain without a column can be one person's.
            values[-1] = MASK
        elif len(other_rows := np.flatnonzero(codes == len(values) - 1)):
            get_value = self._decoded_batch.category_values[index].__getitem__
            row_values = list(map(get_value, (other_rows + rows.start).tolist()))
            distinct_values = list(dict.fromkeys(row_values))
            codes_by_value = {value: len(values) + i for i, value in enumerate(distinct_values)}
            codes[other_rows] = list(map(codes_by_value.__getitem__, row_values))
            values += [
                value[: MAX_TEXT_LENGTH + 1] if type(value) is str else value
                for value in self._redactor.mask_values(field.path, distinct_values)
            ]
        return _drop_unused_values(values, codes)


def _drop_unused_values(values: list[Scalar], indices: NDArray[np.intp]) -> _Category:
    is_used = np.bincount(indices, minlength=len(values)) > 0
    return list(compress(values, is_used)), (is_used.cumsum() - 1)[indices]


def _pack(values: Any, dtype: str) -> memoryview:
    return np.ascontiguousarray(values, dtype).reshape(-1).view(np.uint8).data
