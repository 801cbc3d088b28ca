"""The tables of a deployment's entities, pairs and labels, and the aggregates read from them."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from skewline.aggregates.decayed_table import DecayedTable, PriorState
from skewline.aggregates.event_columns import EventColumns
from skewline.aggregates.hash_index import NO_ROW
from skewline.aggregates.hashing import hash_pairs
from skewline.aggregates.row_table import NEVER, RowTable
from skewline.aggregates.statistics import (
    AMOUNT_TIME_CONSTANTS,
    COUNT_TIME_CONSTANTS,
    MONTH_SECONDS,
    NamedValues,
    iter_amount_statistics,
    iter_event_statistics,
    iter_label_statistics,
)
from skewline.features.aggregate_columns import (
    TIME_PATHS,
    AggregateBatch,
    compute_time_values,
    format_aggregate_name,
    list_aggregate_paths,
)
from skewline.messages.aggregates import (
    LABEL_COLUMNS,
    HashArray,
    LabelBlock,
    ValueArray,
    unpack_hashes,
    unpack_values,
)
from skewline.settings.aggregates import EntitySettings

_MAX_EXPONENT = 600.0


class EntityTables:
    """The first entity field is paired with each of the others."""

    def __init__(self, settings: EntitySettings, field_ids: Sequence[str]) -> None:
        self._names, self.field_ids = settings.entity_names, tuple(field_ids)
        self._has_amount = settings.amount is not None
        paths = list_aggregate_paths(settings)
        self._output_rows = {path: row for row, path in enumerate(paths)}
        self._aggregate_names = tuple(map(format_aggregate_name, paths))
        # A table's name holds its fields' ids, so a snapshot of other fields does not load into it.
        pair_names = [f"pair/{field_ids[0]}/{field_id}" for field_id in field_ids[1:]]
        self._pair_tables = [
            DecayedTable({"pair_count": MONTH_SECONDS}, has_earliest_time=True) for _ in pair_names
        ]
        self._pair_indices = [range(len(pair_names)), *([i] for i in range(len(pair_names)))]
        self.entity_tables = [
            DecayedTable(
                COUNT_TIME_CONSTANTS
                | (AMOUNT_TIME_CONSTANTS if self._has_amount else {})
                | {pair_names[index]: MONTH_SECONDS for index in pair_indices}
            )
            for pair_indices in self._pair_indices
        ]
        self._label_table = RowTable(dict.fromkeys(LABEL_COLUMNS, 0.0))
        self.event_tables: dict[str, RowTable] = dict(
            zip(
                [*(f"entity/{field_id}" for field_id in field_ids), *pair_names],
                [*self.entity_tables, *self._pair_tables],
                strict=True,
            )
        )
        self.all_tables = self.event_tables | {"labels": self._label_table}

    @property
    def row_count(self) -> int:
        """The entities and pairs."""
        return sum(table.row_count for table in self.event_tables.values())

    def add_events(
        self,
        events: EventColumns,
        used_at: float,
        uncounted_field_ids: Collection[str] = (),
        amount_field_ids: Collection[str] = (),
    ) -> tuple[list[PriorState], list[PriorState]]:
        """Return the prior states of the entities and of the pairs."""
        is_counted = [field_id not in uncounted_field_ids for field_id in self.field_ids]
        pair_states = [
            table.add_events(
                hash_pairs(events.hashes[0], hashes) * (is_counted[0] or is_other_counted),
                events.times,
                np.ones((len(events), 1)),
                used_at,
            )
            for table, hashes, is_other_counted in zip(
                self._pair_tables, events.hashes[1:], is_counted[1:], strict=True
            )
        ]
        distinct_weights = [_compute_distinct_weights(events.times, s) for s in pair_states]
        event_weights = self._compute_event_weights(events)
        entity_states = []
        for index, table in enumerate(self.entity_tables):
            own_weights = event_weights if is_counted[index] else np.zeros_like(event_weights)
            if self.field_ids[index] in amount_field_ids:
                amount_columns = slice(len(COUNT_TIME_CONSTANTS), None)
                own_weights[:, amount_columns] = event_weights[:, amount_columns]
            pair_weights = (distinct_weights[i] for i in self._pair_indices[index])
            weights = np.column_stack([own_weights, *pair_weights])
            entity_states.append(
                table.add_events(events.hashes[index], events.times, weights, used_at)
            )
        return entity_states, pair_states

    def _compute_event_weights(self, events: EventColumns) -> ValueArray:
        weights: list[Any] = [np.ones(len(events))] * len(COUNT_TIME_CONSTANTS)
        if self._has_amount:
            # A refund's negative amount counts by its magnitude.
            has_amount = ~np.isnan(events.amounts)
            amounts = np.where(has_amount, np.abs(events.amounts), 0.0)
            weights += [amounts, *[has_amount.astype(float), np.log(1 + amounts)] * 2]
        return np.column_stack(weights)

    def compute_aggregates(
        self, events: EventColumns, used_at: float, uncounted_field_ids: Collection[str] = ()
    ) -> AggregateBatch:
        """Add `events`, and return each one's aggregates over the events before it."""
        return self._build_batch(events, *self.add_events(events, used_at, uncounted_field_ids))

    def read_aggregates(self, events: EventColumns) -> AggregateBatch:
        """Return each event's aggregates over the tables as they are."""
        entity_states = [
            table.read_state(hashes, events.times)
            for table, hashes in zip(self.entity_tables, events.hashes, strict=True)
        ]
        pair_states = [
            table.read_state(hash_pairs(events.hashes[0], hashes), events.times)
            for table, hashes in zip(self._pair_tables, events.hashes[1:], strict=True)
        ]
        return self._build_batch(events, entity_states, pair_states)

    def _build_batch(
        self, events: EventColumns, entity_states: list[PriorState], pair_states: list[PriorState]
    ) -> AggregateBatch:
        names, rows = self._names, self._output_rows
        values = np.empty((len(rows), len(events)), np.float32)
        for index, (name, state) in enumerate(zip(names, entity_states, strict=True)):
            sums = dict(zip(self.entity_tables[index].sum_names, state.sums.T.copy(), strict=True))
            for statistics in (
                iter_event_statistics(sums, events.times - state.latest_times),
                iter_amount_statistics(sums, events.amounts) if self._has_amount else (),
                self._iter_label_statistics(events.hashes[index], events.times),
            ):
                for statistic, statistic_values in statistics:
                    values[rows[statistic, name]] = statistic_values
            other_names = names[:1] if index else names[1:]
            for other_name, counts in zip(other_names[::-1], reversed(sums.values()), strict=False):
                values[rows["distinct_count", name, other_name]] = counts
        for name, state in zip(names[1:], pair_states, strict=True):
            values[rows["pair_count", names[0], name]] = state.sums[:, 0]
        values[[rows[path] for path in TIME_PATHS]] = compute_time_values(events.times)
        return AggregateBatch(self._aggregate_names, values, names, events.hashes, events.times)

    def _iter_label_statistics(self, hashes: HashArray, times: ValueArray) -> NamedValues:
        rows = self._label_table.find_rows(hashes)
        indices = np.flatnonzero(rows != NO_ROW)
        label_values = self._label_table.read_rows(rows[indices])[:, 1:]
        return iter_label_statistics(label_values, indices, times)

    def erase_entities(self, hashes: HashArray) -> None:
        """A hash depends on its field, so it is in at most one of the entity tables."""
        first_table, *other_tables = self.entity_tables
        for pair_table, other_table in zip(self._pair_tables, other_tables, strict=True):
            # A pair's key cannot be inverted, so every possible partner is tried.
            for entity_hash in hashes[:, None]:
                pair_table.delete_keys(hash_pairs(entity_hash, other_table.get_keys()))
                pair_table.delete_keys(hash_pairs(first_table.get_keys(), entity_hash))
        for table in (*self.entity_tables, self._label_table):
            table.delete_keys(hashes)

    def apply_label_block(self, block: LabelBlock) -> None:
        table = self._label_table
        if block.replaces_all:
            table.retain_rows(np.zeros(table.row_count, bool))
        values = unpack_values(block.values).reshape(-1, len(LABEL_COLUMNS))
        values = np.column_stack([np.full(len(values), block.created_at), values])
        values[values[:, 1] <= 0] = table.empty_row
        table.write_rows(table.find_or_add_rows(unpack_hashes(block.hashes)), values)


def _compute_distinct_weights(times: ValueArray, pair_state: PriorState) -> ValueArray:
    """A pair counts once, at its earliest time. An even earlier event moves that share back."""
    assert pair_state.earliest_times is not None
    is_new = pair_state.earliest_times == -NEVER
    weights = is_new.astype(float)
    indices = np.flatnonzero((times < pair_state.earliest_times) & ~is_new)
    exponents = (pair_state.earliest_times[indices] - times[indices]) / MONTH_SECONDS
    weights[indices] = -np.expm1(exponents.clip(max=_MAX_EXPONENT))
    return weights
