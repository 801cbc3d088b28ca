"""Scores the rows of one data set, with aggregates over its earlier rows, as a replay does."""

import math
from collections.abc import Iterable, Iterator

from skewline.aggregates.store import AggregateStore
from skewline.datasets.columns import ColumnSelection, RowChunk
from skewline.datasets.pattern_names import unescape_name
from skewline.datasets.table_reader import CHUNK_ROW_COUNT
from skewline.datasets.windows import RowSpool, Window, iter_windows_in_file_order
from skewline.features.aggregate_columns import LABEL_STATISTICS, AggregateBatch
from skewline.messages.models import ModelRecord
from skewline.messages.records import ConsumerBatch
from skewline.model.serving_model import Model
from skewline.offline.input_monitor import InputMonitor
from skewline.offline.label_lookup import LabelLookup
from skewline.offline.row_decider import RowDecider
from skewline.scorer.aggregator import create_aggregator
from skewline.scorer.stateless_scorer import StatelessScorer
from skewline.settings.learning import LearningSettings
from skewline.settings.values import DAY_SECONDS
from skewline.step_output import StepOutput

_MIN_REPORTED_WEIGHT = 0.005


class _RowSettings(LearningSettings):
    has_wall_clock = False

    secret_key: bytes | None = None

    def get_entity_hash_key(self) -> bytes | None:
        return self.secret_key


class RowScorer:
    def __init__(
        self,
        model: Model,
        settings: LearningSettings,
        columns: ColumnSelection,
        label_lookup: LabelLookup | None,
    ) -> None:
        """`columns` has the data set's spellings."""
        updates = {
            "id": columns.id and unescape_name(columns.id),
            "secret_key": label_lookup and label_lookup.secret_key,
        }
        settings = _RowSettings.model_construct(**dict(settings)).model_copy(update=updates)
        self._model, self._settings, self._has_times = model, settings, bool(columns.time)
        self._scorer = StatelessScorer(settings, matches_any_spelling=True)
        self._decider = RowDecider(model, settings.tiers)
        self._store = AggregateStore(settings, "changelog") if settings.entity else None
        self._aggregator = create_aggregator(settings.copy_with_record_timestamps(), self._store)
        self.inputs = InputMonitor(model.record.layout, settings.entity)
        self._label_lookup, self._latest_time = label_lookup, -math.inf
        self.invalid_count = 0
        self.first_error: str | None = None

    def iter_messages(self, chunks: Iterable[RowChunk]) -> Iterator[list[bytes]]:
        """Yield a score message for each row, in the order of the rows."""
        if self._has_times:
            spool = RowSpool(chunks, self._settings.time_format)
            windows = spool.iter_windows(CHUNK_ROW_COUNT, DAY_SECONDS, None)
        else:
            windows = iter_windows_in_file_order(chunks, CHUNK_ROW_COUNT)
        messages_by_row: dict[int, bytes] = {}
        next_row = 0
        for window in windows:
            messages_by_row.update(zip(window.row_numbers, self._score_window(window), strict=True))
            start_row = next_row
            while next_row in messages_by_row:
                next_row += 1
            yield list(map(messages_by_row.pop, range(start_row, next_row)))

    def iter_warnings(self) -> Iterator[str]:
        if not self._model.is_trained:
            yield "The model was still exploring, so it flags nothing."
        yield from self.inputs.iter_warnings()
        yield from self._iter_label_warnings()

    def _iter_label_warnings(self) -> Iterator[str]:
        if (weight := _sum_label_weights(self._model.record)) < _MIN_REPORTED_WEIGHT:
            return
        if not self._label_lookup:
            cause = "The model file has no label aggregates"
        elif self._label_lookup.is_before_all_labels(self._latest_time):
            cause = "The model file's labels all arrived after the last row's time"
        else:
            return
        yield (
            f"Entities' earlier frauds have {weight:.0%} of the model's weight. {cause}, so every "
            "entity was scored as having no labelled fraud."
        )

    def _score_window(self, window: Window) -> list[bytes]:
        row_count = len(window.events)
        times = [] if window.times is None else window.times.tolist()
        records = ConsumerBatch(
            "rows", [0] * row_count, window.row_numbers, [None] * row_count, window.events, times
        )
        result = self._scorer.score_records(
            records, self._model, self._decider.decide_rows, self._compute_aggregates
        )
        self.inputs.update(result.decoded_batch, result.aggregates)
        self.invalid_count += len(result.errors)
        for index, error in result.errors.items():
            self.first_error = self.first_error or f"row {window.row_numbers[index]}: {error}"
        return result.messages

    def _compute_aggregates(self, events: ConsumerBatch) -> AggregateBatch | None:
        if not (self._aggregator and self._has_times):
            return None
        now, output = events.timestamps[-1], StepOutput()
        if self._store:
            self._store.evict_rows(now, output)
        self._aggregator.set_layout(self._model.record.layout)
        aggregates = self._aggregator.add_events(events, now, output)
        self._aggregator.on_commit()
        if self._label_lookup:
            self._label_lookup.write_statistics(aggregates)
            self._latest_time = max(self._latest_time, now)
        return aggregates


def _sum_label_weights(record: ModelRecord) -> float:
    weights = record.statistics.field_weights if record.statistics else ()
    pairs = zip(record.layout.aggregates, weights[len(record.layout.features) :], strict=False)
    return sum(weight for field, weight in pairs if field.path[0] in LABEL_STATISTICS)
