"""Turns a scorer's margins into decisions, with thresholds that follow its stream."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from skewline import metrics
from skewline.features.decoder import Matrix
from skewline.learn.predictors import FloatArray
from skewline.metrics import MetricsBuffer
from skewline.model.decision_policy import (
    NO_TIER,
    DecisionPolicy,
    Decisions,
    round_margins,
    select_threshold,
    unpack_sample_margins,
)
from skewline.model.serving_model import Model
from skewline.scorer.margin_window import MarginWindow
from skewline.scorer.share_controller import CEILING_LIMITS, ControlLimits, ShareController
from skewline.settings.tiers import Tier

_CHUNK_EVENT_COUNT = 1000
"""A larger batch is split, so that shares hold within it too."""
_MAX_INHERITED_BALANCE_FRACTION = 0.8
"""Of `balance_scale`. At this balance the effective share is under 4 times the share."""
_CEILING_SHARE_FACTOR = 3
_CEILING_SHARE_OFFSET = 0.01
"""A rare flag may be absent from a model's sample, so the ceiling is at least this."""


class Decider:
    """Each tier takes the events that rank in its share of the recent ones.

    Without tiers the model's threshold flags events, and one such share is a ceiling on the flags.
    """

    def __init__(self, tiers: Sequence[Tier], rng: np.random.Generator) -> None:
        self._rng = rng
        self._tiers, self._tier_names = tiers, tuple(tier.name for tier in tiers)
        self._controllers = [
            ShareController(tier.share, ControlLimits.for_tier(tier.share, 1)) for tier in tiers
        ] or [ShareController(1, CEILING_LIMITS, CEILING_LIMITS.max_balance)]
        self._window: MarginWindow | None = None
        self._expected_share = tiers[-1].share if tiers else None
        self._current_policy: tuple[Model, DecisionPolicy] | None = None

    def set_partition_fraction(self, partition_fraction: float) -> None:
        for tier, controller in zip(self._tiers, self._controllers, strict=False):
            controller.limits = ControlLimits.for_tier(tier.share, partition_fraction)

    def get_balances(self) -> dict[str, float]:
        """Return what the next owner of this scorer's partitions must carry on, by NAME=SHARE.

        The key includes the share, so that a changed tier starts with a balance of 0.
        """
        pairs = zip(self._tiers, self._controllers, strict=False)
        return {str(tier): controller.balance for tier, controller in pairs}

    def set_balances(self, balances: Mapping[str, float]) -> None:
        """A sum over several scorers is capped, or the next events would be taken at any score."""
        for tier, controller in zip(self._tiers, self._controllers, strict=False):
            max_balance = _MAX_INHERITED_BALANCE_FRACTION * controller.limits.balance_scale
            controller.set_balance(min(balances.get(str(tier), 0), max_balance))

    def get_policy(self, model: Model) -> DecisionPolicy:
        """Return the thresholds that the next event would meet. Any thread may call it."""
        current_policy = self._current_policy
        if current_policy and current_policy[0] is model:
            return current_policy[1]
        return DecisionPolicy.from_model_record(model.record, self._tiers)

    def set_model(self, model: Model) -> MarginWindow:
        """Return the window, on the scale of `model`."""
        window = self._window
        if window and window.model is model:
            return window
        if window and window.model.decoder is model.decoder:
            window.rescore_events(model)
        else:
            window = self._window = MarginWindow(model, self._rng.random())
        if not self._tiers:
            self._set_ceiling(model)
        self._update_policy(window)
        return window

    def decide_unscored(self, event_count: int) -> Decisions:
        return Decisions(self._tier_names, np.full(event_count, NO_TIER, np.int8))

    def decide_events(
        self, model: Model, features: Matrix, margins: FloatArray, metrics_buffer: MetricsBuffer
    ) -> Decisions:
        window = self.set_model(model)
        if not model.is_trained:
            return self.decide_unscored(len(margins))
        decide_rows = self._assign_tiers if self._tiers else self._apply_ceiling
        decisions = Decisions(self._tier_names, decide_rows(window, features, margins))
        self._report_metrics(model, decisions, margins, metrics_buffer)
        return decisions

    def _set_ceiling(self, model: Model) -> None:
        sample_margins = unpack_sample_margins(model.record)
        is_flagged = DecisionPolicy.from_model_record(model.record).flag_events(sample_margins)
        # A model of an earlier release has no sample, and so no ceiling.
        share = self._expected_share = float(is_flagged.mean()) if len(is_flagged) else None
        ceiling = 1 if share is None else _CEILING_SHARE_FACTOR * share + _CEILING_SHARE_OFFSET
        self._controllers[0].share = min(ceiling, 1)

    def _assign_tiers(
        self, window: MarginWindow, features: Matrix, margins: FloatArray
    ) -> NDArray[np.int8]:
        tier_indices = np.empty(len(margins), np.int8)
        for start in range(0, len(margins), _CHUNK_EVENT_COUNT):
            rows = slice(start, start + _CHUNK_EVENT_COUNT)
            tier_indices[rows] = self._select_events(window, features[rows], margins[rows])
        self._update_policy(window)
        return tier_indices

    def _apply_ceiling(
        self, window: MarginWindow, features: Matrix, margins: FloatArray
    ) -> NDArray[np.int8]:
        [controller] = self._controllers
        is_flagged = DecisionPolicy.from_model_record(window.model.record).flag_events(margins)
        rows, tier_indices = np.flatnonzero(is_flagged), is_flagged.astype(np.int8) + NO_TIER
        is_burst_unused = controller.balance >= controller.limits.max_balance
        if is_burst_unused and len(rows) <= controller.share * len(margins):
            window.skip_events(len(margins))
            return tier_indices
        skipped_count = len(margins) - len(rows)
        tier_indices[rows] = self._select_events(
            window, features[rows], margins[rows], skipped_count
        )
        self._update_policy(window)
        return tier_indices

    def _select_events(
        self, window: MarginWindow, features: Matrix, margins: FloatArray, skipped_count: int = 0
    ) -> NDArray[np.int8]:
        """Return the tier indices. `skipped_count` more events are known to be in no tier."""
        window.skip_events(skipped_count)
        sort_keys = window.add_events(margins, features)
        descending_rows = sort_keys.argsort()[::-1]
        tier_indices = np.full(len(margins), NO_TIER, np.int8)
        event_count, selected_count = len(margins) + skipped_count, 0
        for index, controller in enumerate(self._controllers):
            reference_keys, reference_count = window.get_reference(controller.share)
            top_keys = sort_keys[descending_rows[: controller.get_max_count(event_count)]]
            ranks = len(reference_keys) - reference_keys.searchsorted(top_keys)
            count = controller.count_selected((ranks - 0.5) / reference_count, event_count)
            tier_indices[descending_rows[selected_count:count]] = index
            selected_count = max(selected_count, count)
            controller.record_counts(selected_count=selected_count, event_count=event_count)
        window.prune_if_due([controller.share for controller in self._controllers])
        return tier_indices

    def _update_policy(self, window: MarginWindow) -> None:
        model, thresholds = window.model, []
        for controller in self._controllers if model.is_trained else ():
            reference_keys, reference_count = window.get_reference(controller.share)
            top_count = controller.effective_share * reference_count
            threshold = select_threshold(round_margins(reference_keys), top_count)
            if not self._tiers:
                threshold = max(threshold, DecisionPolicy.from_model_record(model.record).threshold)
            elif not reference_count:
                break
            thresholds.append(threshold)
        self._current_policy = model, DecisionPolicy(self._tier_names, tuple(thresholds))

    def _report_metrics(
        self, model: Model, decisions: Decisions, margins: FloatArray, metrics_buffer: MetricsBuffer
    ) -> None:
        flagged_count, share = int(np.count_nonzero(decisions.flagged_mask)), self._expected_share
        expected_count = flagged_count if share is None else share * len(margins)
        metrics_buffer.increment_counter(metrics.EXPECTED_FLAGS, expected_count)
        if not self._tiers:
            is_above = DecisionPolicy.from_model_record(model.record).flag_events(margins)
            withheld_count = int(np.count_nonzero(is_above)) - flagged_count
            metrics_buffer.increment_counter(metrics.FLAGS_WITHHELD, withheld_count)
            return
        for index, name in enumerate(self._tier_names):
            count = np.count_nonzero(decisions.tier_indices == index)
            metrics_buffer.increment_counter(metrics.DECISIONS, int(count), name)
        shares = np.diff([0, *(tier.share for tier in self._tiers)]).tolist()
        metrics_buffer.set_gauge(
            metrics.TIER_SHARE, dict(zip(self._tier_names, shares, strict=True))
        )
