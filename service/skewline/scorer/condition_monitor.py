"""Warns of a condition that seems to be misspelled, since it would skip events silently."""

from collections import Counter

from skewline.settings.filters import FilterSettings
from skewline.step_output import StepOutput

_MIN_VALUE_COUNT = 100
_MIN_SKIPPED_COUNT = 1000


class ConditionMonitor:
    def __init__(self, settings: FilterSettings) -> None:
        self._where_text = " ".join(f"--where {condition}" for condition in settings.where)
        self._value_counts: Counter[tuple[str, bool]] = Counter()
        self._reported_names: set[str] = set()
        self._skipped_count, self._is_decided = 0, False

    def update(
        self,
        value_counts: Counter[tuple[str, bool]],
        selected_count: int,
        skipped_count: int,
        output: StepOutput,
    ) -> None:
        """`value_counts` is by field name and by whether the value was present."""
        self._value_counts.update(value_counts)
        for name in {name for name, _ in value_counts} - self._reported_names:
            missing_count = self._value_counts[name, False]
            if missing_count >= _MIN_VALUE_COUNT and not self._value_counts[name, True]:
                self._reported_names.add(name)
                # The replay summary selects log messages by the prefix "The field".
                output.log_warning(
                    f"The field {name}, which a condition names, is missing from all of the first "
                    f"{missing_count:,} events that it was tested on. Check its spelling."
                )
        self._skipped_count += skipped_count
        self._is_decided |= selected_count > 0
        if self._skipped_count >= _MIN_SKIPPED_COUNT and not self._is_decided:
            self._is_decided = True
            output.log_warning(
                f"None of the first {self._skipped_count:,} events matches {self._where_text}, so "
                "nothing is scored. Values are compared exactly, including their letter case."
            )
