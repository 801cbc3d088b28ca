"""Feedback control of the number of events that a tier takes.

A quantile alone is too noisy: 0.05% of 100,000 events is 50, with a standard deviation of 7.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skewline.learn.predictors import FloatArray

_LONG_PERIOD_EVENT_COUNT = 100_000
_BALANCE_LIMIT_FRACTION = 0.09
"""Of a tier's count in a long period. The count's error is the change in balance, so twice this."""
_MIN_BALANCE_LIMIT = 1
_SHORT_PERIOD_EVENT_COUNT = 10_000
_MIN_RATE_FRACTION = 0.6
"""A tier that repays an excess still takes this fraction of its share."""
_SHORTFALL_SCALE_FRACTION = 0.1
_MIN_SHORTFALL_SCALE = 1.5
_MIN_SHORT_PERIOD_COUNT = 50


@dataclass(frozen=True)
class ControlLimits:
    """All in numbers of selected events."""

    min_balance: float
    max_balance: float
    balance_scale: float
    """At this balance the effective share is multiplied by 30, and at minus this, divided."""
    shortfall_scale: float = np.inf
    """The shortfall that multiplies the effective share by e."""

    @classmethod
    def for_tier(cls, share: float, partition_fraction: float) -> ControlLimits:
        """The errors of all scorers add up, so each gets its partitions' part of the tolerance."""
        long_count = share * _LONG_PERIOD_EVENT_COUNT * partition_fraction
        limit = max(_BALANCE_LIMIT_FRACTION * long_count, _MIN_BALANCE_LIMIT)
        short_count = max(share * _SHORT_PERIOD_EVENT_COUNT, _MIN_SHORT_PERIOD_COUNT)
        shortfall_scale = _SHORTFALL_SCALE_FRACTION * short_count * partition_fraction
        return cls(-limit, 2 * limit, limit, max(shortfall_scale, _MIN_SHORTFALL_SCALE))


CEILING_LIMITS = ControlLimits(min_balance=-50, max_balance=300, balance_scale=150)
"""The balance starts at its maximum, which is the allowance for a burst of real fraud."""


@dataclass
class ShareController:
    share: float
    limits: ControlLimits
    balance: float = 0.0
    """The number of events that `share` allowed so far, minus the number selected."""
    shortfall: float = 0.0
    """The largest number by which any period up to now is under the minimum rate."""

    @property
    def effective_share(self) -> float:
        """The top fraction of recent events that the next event must be in."""
        log_factor = self._compute_log_factor(self.balance, self.shortfall)
        return float(np.exp(np.minimum(np.log(self.share) + log_factor, 0)))

    def get_max_count(self, event_count: int) -> int:
        """Return an upper bound on `count_selected`."""
        return int(self.balance + self.share * event_count - self.limits.min_balance) + 1

    def count_selected(self, rank_fractions: NDArray[np.float64], event_count: int) -> int:
        """Return how many of the ascending `rank_fractions` to select, out of `event_count`."""
        counts = np.arange(1, len(rank_fractions) + 1)
        balances = self.balance + self.share * event_count - counts
        shortfalls = self.shortfall + _MIN_RATE_FRACTION * self.share * event_count - counts
        # Midway between selecting an event and not, so that the batch size causes no bias.
        log_factors = self._compute_log_factor(balances + 0.5, shortfalls + 0.5)
        is_selected = np.log(rank_fractions / self.share) < log_factors
        return int((is_selected & (balances >= self.limits.min_balance)).sum())

    def record_counts(self, *, selected_count: int, event_count: int) -> None:
        allowed_count = self.share * event_count
        self.set_balance(self.balance + allowed_count - selected_count)
        self.shortfall = max(
            self.shortfall + _MIN_RATE_FRACTION * allowed_count - selected_count, 0
        )

    def set_balance(self, balance: float) -> None:
        self.balance = min(max(balance, self.limits.min_balance), self.limits.max_balance)

    def _compute_log_factor(
        self, balance: float | FloatArray, shortfall: float | FloatArray
    ) -> FloatArray:
        shortfall_term = (np.maximum(shortfall, 0) / self.limits.shortfall_scale) ** 2
        scaled_balance = balance / self.limits.balance_scale
        # Shallow near 0, so that the threshold is steady, and steep towards the limits.
        balance_term = 0.4 * scaled_balance + 3 * scaled_balance**5
        return np.asarray(balance_term + shortfall_term)
