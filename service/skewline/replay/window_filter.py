"""Removes the rows that the service would skip, so that a replay measures only the others."""

from collections import Counter
from dataclasses import replace
from itertools import compress

import numpy as np

from skewline.datasets.windows import Window
from skewline.errors import SkewlineError
from skewline.features.event_selector import EventSelector
from skewline.settings.commands import ReplaySettings


class WindowFilter:
    def __init__(self, settings: ReplaySettings) -> None:
        self._where = settings.where
        self._selector = EventSelector(settings, settings.list_field_names())
        self.skip_counts: Counter[str] = Counter()

    def select_rows(self, window: Window) -> Window:
        """Return the plain events. An invalid row stays, so that the scorer reports it."""
        selection = self._selector.select_events(window.events)
        if selection.values is window.events and not selection.skip_reasons:
            return window
        self.skip_counts.update(selection.skip_reasons.values())
        mask = np.ones(len(window.events), bool)
        mask[list(selection.skip_reasons)] = False
        return replace(
            window,
            row_numbers=list(compress(window.row_numbers, mask)),
            events=[value or b"" for value in compress(selection.values, mask)],
            labels=window.labels[mask],
            times=None if window.times is None else window.times[mask],
        )

    def require_selected_rows(self, row_count: int) -> None:
        if row_count:
            return
        if self.skip_counts["where"]:
            conditions = " ".join(f"--where {condition}" for condition in self._where)
            raise SkewlineError(
                f"no row matches {conditions}; values are compared exactly, including letter case"
            )
        raise SkewlineError(
            "no row is an insert; to score other changes, name them, as in --where op=c,r,u"
        )
