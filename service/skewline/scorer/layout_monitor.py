"""Detects that events no longer match the serving layout, and collects a sample for a new one."""

import math
import random
from collections import deque

import numpy as np

from skewline import metrics
from skewline.events.parsing import Event, InvalidEventError, parse_event
from skewline.features.decoder import DecodedBatch
from skewline.features.literal_names import LiteralNames
from skewline.messages.candidates import INITIAL_SAMPLE_SIZE, LayoutMismatch
from skewline.messages.layout import Layout
from skewline.model.layout_matcher import LayoutMatcher
from skewline.names import FieldNames, Path
from skewline.scorer.selection_window import CandidateEntry, ScoredBatch
from skewline.settings.learning import FieldSettings
from skewline.step_output import StepOutput

# One event per interval is parsed. The interval is random, so that it cannot alias with the stream.
_STABLE_PROBE_INTERVAL, _PROBE_INTERVAL, _MISMATCH_PROBE_INTERVAL = 700, 200, 12
_MAX_STABLE_MISSING_RATE_INCREASE = 0.15
_RECURRENCE_PROBE_COUNT = 8
_OUTCOME_WINDOW_SIZE, _MIN_MISMATCH_FRACTION = 40, 0.2
# These two counts are totals for all scorers.
_RESAMPLE_EVENT_COUNT, _BUFFERING_EVENT_COUNT = 2500, 3000
_MIN_PARTITION_FRACTION = 0.1
LAYOUT_TIMEOUT_SECONDS = 30.0
_RESAMPLE_INTERVAL_SECONDS = 600.0
_MAX_SAMPLED_PATH_COUNT = 20_000
MAX_SAMPLE_BYTES = 32 * 2**20


class LayoutMonitor:
    """An event is a mismatch if at least half of its informative fields are unexpected.

    An event that only lacks fields is not, since a new layout could read nothing more from it.
    """

    def __init__(self, settings: FieldSettings) -> None:
        self._ignored_names = FieldNames(settings.ignore)
        self._role_names = LiteralNames([*settings.entity, *settings.time_names, settings.id])
        self._redacted_names = FieldNames(settings.redact, at_any_depth=True)
        self._rng = random.Random(0)
        self._serving_layout = Layout()
        self._matcher = LayoutMatcher(self._serving_layout)
        self._recent_paths: deque[dict[Path, float]] = deque(maxlen=_RECURRENCE_PROBE_COUNT)
        self._sampled_paths: set[Path] = set()
        """Unexpected paths of published samples. Another sample would not make them features."""
        self._has_matched = True
        self._is_last_probe_unexpected = False
        self._next_probe_row = 0
        self.partition_fraction = 1.0
        self._end_mismatch()

    def _end_mismatch(self) -> None:
        self._outcomes: deque[bool] = deque(maxlen=_OUTCOME_WINDOW_SIZE)
        self._mismatch_event_count = 0
        self._mismatch_paths: set[Path] = set()
        self._entries: deque[CandidateEntry] = deque()
        self._entry_byte_count = 0
        self._is_reported = False
        self.discard_published_sample()

    def discard_published_sample(self) -> None:
        self._published_at = -math.inf
        self._layout_at_publication: Layout | None = None
        self._min_sampled_count = 0
        """A layout with a lower `sampled_count` was inferred without the published sample."""

    @property
    def is_buffering_imminent(self) -> bool:
        start_count = self._scale_count(_BUFFERING_EVENT_COUNT)
        return start_count / 6 <= self._mismatch_event_count < start_count

    def should_buffer_events(self, layout: Layout, now: float) -> bool:
        """Return whether to wait for the trainer, which a backlog would otherwise outrun."""
        return (
            layout.sampled_count < self._min_sampled_count
            and self._mismatch_event_count >= self._scale_count(_BUFFERING_EVENT_COUNT)
            and now - self._published_at < LAYOUT_TIMEOUT_SECONDS
        )

    def set_serving_layout(self, layout: Layout, now: float, *, is_pinned: bool) -> None:
        self._serving_layout = layout
        if layout is self._matcher.layout:
            return
        if is_pinned or not self._outcomes:
            self._switch_layout(layout)
        elif self._layout_at_publication is None:
            # A routine refit lists the new fields, but its sample and labels are mostly obsolete.
            # So the comparison continues, unless the initial sample was incomplete.
            if self._matcher.layout.sampled_count < INITIAL_SAMPLE_SIZE:
                self._switch_layout(layout)
        elif layout.sampled_count >= self._min_sampled_count or (
            now - self._published_at >= LAYOUT_TIMEOUT_SECONDS
            and layout.sampled_count != self._layout_at_publication.sampled_count
        ):
            self._sampled_paths |= self._mismatch_paths
            self._switch_layout(layout)

    def update(
        self, scored_batch: ScoredBatch, decoded_batch: DecodedBatch, output: StepOutput
    ) -> list[Event]:
        """Return the events that were parsed."""
        values, events, row = scored_batch.batch.values, [], self._next_probe_row
        is_stable = row < len(values) and self._has_expected_missing_rates(decoded_batch)
        while row < len(values):
            try:
                events.append(parse_event(values[row]))
                self._record_outcome(self._is_mismatch(events[-1]))
            except InvalidEventError:
                pass  # The decoder accepts some invalid JSON in members that it does not read.
            interval = _STABLE_PROBE_INTERVAL
            if not is_stable or self._outcomes or self._is_last_probe_unexpected:
                interval = _PROBE_INTERVAL
            if self._outcomes and not self._is_reported:
                interval = self._scale_count(_MISMATCH_PROBE_INTERVAL)
            row += (stride := self._rng.randint(interval // 2 + 1, interval + interval // 2))
            self._mismatch_event_count += stride if self._outcomes else 0
        self._next_probe_row = row - len(values)
        if 2 * self._mismatch_event_count >= self._scale_count(_RESAMPLE_EVENT_COUNT):
            self._collect_entries(scored_batch)
        self._report_mismatch(output)
        return events

    def take_sample_if_due(self, now: float) -> tuple[LayoutMismatch, list[CandidateEntry]] | None:
        if not self._is_reported or now - self._published_at < _RESAMPLE_INTERVAL_SECONDS:
            return None
        self._published_at, self._layout_at_publication = now, self._serving_layout
        new_event_count = 0.9 * len({entry.id for entry in self._entries})
        self._min_sampled_count = self._serving_layout.sampled_count + math.ceil(new_event_count)
        # If the layout never matched these partitions, it describes those of another scorer.
        mismatch = LayoutMismatch(
            layout_sampled_count=self._matcher.layout.sampled_count,
            replaces_sample=self._has_matched or self.partition_fraction >= 1,
        )
        return mismatch, list(self._entries)

    def _has_expected_missing_rates(self, decoded_batch: DecodedBatch) -> bool:
        masks, features = decoded_batch.missing_masks, self._matcher.common_features
        return bool(features) and all(
            np.count_nonzero(mask) / len(mask)
            <= field.missing_rate + _MAX_STABLE_MISSING_RATE_INCREASE
            for field in features
            if (mask := masks.get(field.path)) is not None
        )

    def _scale_count(self, count: int) -> int:
        return math.ceil(count * max(self.partition_fraction, _MIN_PARTITION_FRACTION))

    def _switch_layout(self, layout: Layout) -> None:
        previous_layout = self._matcher.layout
        self._end_mismatch()
        self._matcher = matcher = LayoutMatcher(layout)
        feature_paths = {field.path for field in layout.features}
        if not feature_paths.issuperset(field.path for field in previous_layout.features):
            self._has_matched = False
        self._sampled_paths -= {field.path for field in matcher.common_features}
        if len(self._sampled_paths) > _MAX_SAMPLED_PATH_COUNT:
            self._sampled_paths.clear()

    def _is_mismatch(self, event: Event) -> bool:
        matched_count, unexpected_rates = self._matcher.match_event(event)
        self._recent_paths.append(unexpected_rates)
        self._is_last_probe_unexpected = len(unexpected_rates) >= max(matched_count, 1)
        if not self._is_last_probe_unexpected:
            self._has_matched = True
            return False
        # Optional fields, and data that is used as keys, do not recur above their expected rate.
        paths = [
            path
            for path, rate in unexpected_rates.items()
            if sum(path in recent_paths for recent_paths in self._recent_paths)
            >= 2 + 3 * rate * _RECURRENCE_PROBE_COUNT
            and path not in self._sampled_paths
            and path not in self._ignored_names
            and path not in self._role_names
            and path not in self._redacted_names
        ]
        is_mismatch = len(paths) >= max(matched_count, 1)
        if is_mismatch and len(self._mismatch_paths) < _MAX_SAMPLED_PATH_COUNT:
            self._mismatch_paths.update(paths)
        return is_mismatch

    def _record_outcome(self, is_mismatch: bool) -> None:
        if is_mismatch or self._outcomes:
            self._outcomes.append(is_mismatch)
            min_match_count = (1 - _MIN_MISMATCH_FRACTION) * _OUTCOME_WINDOW_SIZE
            if self._outcomes.count(False) > min_match_count:
                self._end_mismatch()

    def _collect_entries(self, scored_batch: ScoredBatch) -> None:
        sample_size, batch = self._scale_count(INITIAL_SAMPLE_SIZE), scored_batch.batch
        rows = range(len(batch))[-sample_size:]
        entries = scored_batch.build_entries(rows)
        self._entries.extend(entries)
        self._entry_byte_count += sum(len(entry.value or b"") for entry in entries)
        while len(self._entries) > sample_size or self._entry_byte_count > MAX_SAMPLE_BYTES:
            self._entry_byte_count -= len(self._entries.popleft().value or b"")

    def _report_mismatch(self, output: StepOutput) -> None:
        if not self._is_reported and (
            self._mismatch_event_count >= self._scale_count(_RESAMPLE_EVENT_COUNT)
        ):
            self._is_reported = True
            # The replay summary selects log messages by the prefix "The field".
            output.log_warning(
                f"The fields of {sum(self._outcomes) / len(self._outcomes):.0%} of recent events "
                "do not match the model's layout, so their scores are unreliable. "
                "The trainer infers a new layout, unless a model is pinned; if one is, unpin it."
            )
        output.metrics.set_gauge(metrics.LAYOUT_MISMATCH, int(self._is_reported))
