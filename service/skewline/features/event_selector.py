"""Decides for each record whether it is scored, skipped, a chargeback or a dead letter."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from skewline.events.parsing import InvalidEventError
from skewline.events.raw_members import Members
from skewline.events.unwrapper import EventUnwrapper, UnwrappedBatch, get_envelope_name
from skewline.features.conditions import ConditionEvaluator, is_rejected_by_envelope
from skewline.features.named_reader import NamedFieldReader
from skewline.messages.public import MAX_ID_LENGTH, normalize_id
from skewline.names import normalize_name
from skewline.settings.filters import ChargebackSettings, FilterSettings

type SkipReason = Literal["tombstone", "where", "not_insert", "chargeback"]


@dataclass(frozen=True)
class Selection:
    """Rows index the input values. A row is in at most one of `errors` and `skip_reasons`."""

    values: Sequence[bytes | None]
    """The plain events."""
    errors: dict[int, InvalidEventError]
    skip_reasons: dict[int, SkipReason]
    chargeback_ids: dict[int, str] = field(default_factory=dict)
    value_counts: Counter[tuple[str, bool]] = field(default_factory=Counter)
    """See `ConditionEvaluator.count_values`."""

    @cached_property
    def excluded_rows(self) -> set[int]:
        return self.errors.keys() | self.skip_reasons.keys()

    def slice_rows(self, start: int, stop: int) -> Selection:
        def shift_rows[T](items: dict[int, T]) -> dict[int, T]:
            return {row - start: item for row, item in items.items() if start <= row < stop}

        return Selection(
            self.values[start:stop],
            shift_rows(self.errors),
            shift_rows(self.skip_reasons),
            shift_rows(self.chargeback_ids),
        )


class EventSelector:
    """A record's outcome depends on that record alone."""

    def __init__(self, settings: FilterSettings, field_names: Sequence[str] = ()) -> None:
        """`field_names` are those that settings name. They stay readable in the plain events."""
        self._where = settings.where
        self._chargeback_settings = (
            settings
            if isinstance(settings, ChargebackSettings) and settings.chargeback_id
            else None
        )
        names = [condition.field_name for condition in self._where]
        self._where_names = {normalize_name(get_envelope_name(name)) for name in names}
        if chargeback_settings := self._chargeback_settings:
            names += [condition.field_name for condition in chargeback_settings.chargeback_where]
            names.append(chargeback_settings.chargeback_id or "")
        self._unwrapper = EventUnwrapper(field_names, names)
        self._readers: dict[str, NamedFieldReader] = {}

    def select_events(
        self, values: Sequence[bytes | None], errors: Mapping[int, InvalidEventError] = {}
    ) -> Selection:
        """`errors` holds the rows that are already rejected."""
        batch = self._unwrapper.unwrap_values(values)
        errors = {
            row: error
            for row, error in batch.errors.items()
            if not self._is_excluded(error.envelope)
        } | dict(errors)
        reasons: dict[int, SkipReason] = {
            row: "not_insert"
            for row, event in batch.events.items()
            if event.operation_key and normalize_name(event.operation_key) not in self._where_names
        }
        if not all(batch.values):
            reasons |= {row: "tombstone" for row, value in enumerate(batch.values) if value is None}
        if not (self._where or self._chargeback_settings):
            return Selection(batch.values, errors, _remove_rows(reasons, errors))
        return self._apply_conditions(batch, errors, reasons)

    def _is_excluded(self, envelope: Members) -> bool:
        """A record of another type is skipped, even if its content is not one event."""
        settings = self._chargeback_settings
        return is_rejected_by_envelope(self._where, envelope) and (
            not settings or is_rejected_by_envelope(settings.chargeback_where, envelope)
        )

    def _apply_conditions(
        self,
        batch: UnwrappedBatch,
        errors: dict[int, InvalidEventError],
        reasons: dict[int, SkipReason],
    ) -> Selection:
        evaluator = ConditionEvaluator(batch, self._readers)
        rows = [
            row
            for row, value in enumerate(batch.values)
            if value is not None and row not in errors and row not in batch.errors
        ]
        selected_rows = evaluator.select_rows(self._where, rows)
        reason: SkipReason = "where"
        reasons = dict.fromkeys({*rows, *batch.errors}.difference(selected_rows), reason) | reasons
        chargeback_ids = {}
        if settings := self._chargeback_settings:
            id_name = settings.chargeback_id or ""
            rows = evaluator.select_rows(settings.chargeback_where, rows)
            for row, value in evaluator.read_id_field(id_name, rows).items():
                if event_id := normalize_id(value):
                    chargeback_ids[row], reasons[row] = event_id, "chargeback"
                else:
                    errors[row] = InvalidEventError(
                        "bad_label",
                        f"the chargeback has no {id_name} (--chargeback-id); expected a number or "
                        f"a string of 1 to {MAX_ID_LENGTH} characters",
                    )
        errors |= evaluator.errors
        reasons, chargeback_ids = (
            _remove_rows(reasons, errors),
            _remove_rows(chargeback_ids, errors),
        )
        return Selection(batch.values, errors, reasons, chargeback_ids, evaluator.count_values())


def _remove_rows[T](items: dict[int, T], removed: Mapping[int, object]) -> dict[int, T]:
    return {row: item for row, item in items.items() if row not in removed} if removed else items
