"""Reports the entities, amounts and times that are missing or unusable."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from skewline import metrics
from skewline.aggregates.event_columns import EventColumns
from skewline.events.times.parser import parse_seconds
from skewline.events.times.suggestions import (
    describe_format_options,
    suggest_number_format,
    suggest_patterns,
)
from skewline.settings.aggregates import EntitySettings
from skewline.step_output import StepOutput

_WARNING_EVENT_COUNT = 500
_MAX_MISSING_FRACTION = 0.95
_MIN_UNPARSED_FRACTION = 0.1
"""Of a window's times. Fewer are taken as faulty events, and not as the field's format."""
_FORMAT_CHECK_INTERVAL_SECONDS = 60.0
_EXPECTED_VALUES = {
    "entity": "a string or a number, not an object",
    "amount": "a number or an amount of money, such as 12.50",
    "time": "a time such as 2027-01-31T09:30:00Z, or seconds or milliseconds since 1970. "
    "For any other spelling set --time-format",
}


class AggregateMonitor:
    def __init__(self, settings: EntitySettings) -> None:
        self._settings = settings
        self._event_count = 0
        self._missing_counts: Counter[tuple[str, str]] = Counter()
        self._warned_names: set[str] = set()
        self._time_values: list[Any] = []
        """A sample of the current window's values of --time."""
        self._next_format_check_at = -np.inf

    def update(
        self,
        events: EventColumns,
        time_values: Sequence[Any],
        replaced_time_count: int,
        now: float,
        output: StepOutput,
    ) -> None:
        counts = self._count_missing_values(events, replaced_time_count)
        for (option, name), count in counts.items():
            # An entity such as a device can be missing by design, so no alert reads its metric.
            is_entity = option == "entity"
            metric = (
                metrics.ENTITY_VALUES_MISSING if is_entity else metrics.AGGREGATE_VALUES_MISSING
            )
            output.metrics.increment_counter(metric, count, name)
        self._missing_counts.update(counts)
        self._event_count += len(events)
        self._time_values += time_values
        if self._event_count < _WARNING_EVENT_COUNT:
            return
        for (option, name), count in self._missing_counts.items():
            if name not in self._warned_names and (
                problem := self._find_problem(option, name, count / self._event_count, now)
            ):
                self._warned_names.add(name)
                # The replay summary selects these log messages by the prefix "The field".
                output.log_warning(f"The field {name} (--{option}) {problem}.")
        self._event_count, self._missing_counts, self._time_values = 0, Counter(), []

    def _count_missing_values(
        self, events: EventColumns, replaced_time_count: int
    ) -> dict[tuple[str, str], int]:
        settings = self._settings
        counts = {
            ("entity", name): len(events) - int(np.count_nonzero(hashes))
            for name, hashes in zip(settings.entity, events.hashes, strict=True)
        }
        if settings.amount and settings.entity:
            counts["amount", settings.amount] = int(np.isnan(events.amounts).sum())
        if names := settings.event_time_names:
            counts["time", ",".join(names)] = replaced_time_count
        return counts

    def _find_problem(
        self, option: str, name: str, missing_fraction: float, now: float
    ) -> str | None:
        problem = f"is missing or unusable in {missing_fraction:.0%} of recent events"
        is_missing = missing_fraction > _MAX_MISSING_FRACTION
        if option == "time" and (is_missing or now >= self._next_format_check_at):
            # Only the first window is checked for a unit: seconds from 0 pass through every range.
            is_first_check = self._next_format_check_at == -np.inf
            self._next_format_check_at = now + _FORMAT_CHECK_INTERVAL_SECONDS
            values = [value for value in self._time_values if value is not None]
            if patterns := self._suggest_patterns(values):
                return f"{problem}; set {describe_format_options(patterns)}"
            if is_first_check and (number_format := self._suggest_number_format(name, values)):
                options = describe_format_options([number_format])
                return f"is read as seconds, which it may not be; it seems to need {options}"
        return f"{problem}; expected {_EXPECTED_VALUES[option]}" if is_missing else None

    def _suggest_patterns(self, values: list[Any]) -> list[str]:
        is_unparsed = np.isnan(parse_seconds(values, self._settings.time_format))
        if is_unparsed.sum() <= _MIN_UNPARSED_FRACTION * len(values):
            return []
        return suggest_patterns(values)

    def _suggest_number_format(self, name: str, values: list[Any]) -> str | None:
        if self._settings.time_format or not values:
            return None
        numbers = parse_seconds(values, "seconds")
        return None if np.isnan(numbers).any() else suggest_number_format(name, numbers)
