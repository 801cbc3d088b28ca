"""The simulated cards, devices and shops, and their genuine payments.

An entity is an integer and its habits are hashes of it, so a population takes no memory.
"""

from dataclasses import dataclass, fields
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

IntArray = NDArray[np.int64]

NO_DEVICE = -1


class Category(NamedTuple):
    name: str
    median_amount: float
    online_fraction: float


CATEGORIES = (
    Category("grocery", 26, 0.15),
    Category("restaurant", 28, 0.25),
    Category("transport", 16, 0.4),
    Category("digital", 12, 1.0),
    Category("fashion", 42, 0.6),
    Category("electronics", 55, 0.7),
    Category("travel", 60, 0.8),
)
_MEDIAN_AMOUNTS = np.array([category.median_amount for category in CATEGORIES])
_ONLINE_FRACTIONS = np.array([category.online_fraction for category in CATEGORIES])

_CARDS_PER_SHOP = 10
_FAVOURITE_SHOP_COUNT = 6
_FAVOURITE_SHOP_FRACTION = 0.9
_BUSIEST_SHOP_FRACTION = 0.15
_NEW_DEVICE_FRACTION = 0.02
_HOUSEHOLD_DEVICE_FRACTION = 0.2
_MISSING_DEVICE_FRACTION = 0.05
_CARDS_PER_HOUSEHOLD = 3
_NEW_ENTITY_RANGE = (2**40, 2**62)


class Trait(IntEnum):
    """Each trait of an entity is an independent hash."""

    CARD_ID = auto()
    DEVICE_ID = auto()
    SHOP_ID = auto()
    SPENDING_LEVEL = auto()
    FAVOURITE_SHOP = auto()
    CARD_TYPE = auto()
    CATEGORY = auto()
    IS_ONLINE = auto()
    PLATFORM = auto()


def hash_trait(entities: IntArray, trait: Trait) -> NDArray[np.uint64]:
    """Apply SplitMix64's finalizer."""
    hashes = entities.astype(np.uint64) + np.uint64(trait * 0x9E3779B97F4A7C15 % 2**64)
    hashes = (hashes ^ hashes >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    hashes = (hashes ^ hashes >> 27) * np.uint64(0x94D049BB133111EB)
    return hashes ^ hashes >> 31


def compute_trait(entities: IntArray, trait: Trait) -> NDArray[np.float64]:
    """Return each entity's fixed value, which is uniform in the open interval (0, 1)."""
    return ((hash_trait(entities, trait) >> 12) + 0.5) / 2**52


def compute_category_indices(shops: IntArray) -> IntArray:
    # The power makes the first categories the most common.
    return (compute_trait(shops, Trait.CATEGORY) ** 1.4 * len(CATEGORIES)).astype(np.int64)


def compute_online_mask(shops: IntArray) -> NDArray[np.bool_]:
    online_fractions = _ONLINE_FRACTIONS[compute_category_indices(shops)]
    return compute_trait(shops, Trait.IS_ONLINE) < online_fractions


def draw_new_entities(rng: np.random.Generator, count: int) -> IntArray:
    """Return devices or shops that no other payment has used."""
    return rng.integers(*_NEW_ENTITY_RANGE, size=count)


@dataclass
class Payments:
    """One element per payment. A payment in a physical shop does not report its device."""

    cards: IntArray
    shops: IntArray
    devices: IntArray
    amounts: NDArray[np.float64]

    def overwrite_rows(self, row_indices: IntArray, payments: Payments) -> None:
        for column in fields(self):
            getattr(self, column.name)[row_indices] = getattr(payments, column.name)


class Population:
    def __init__(self, card_count: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self._card_count = card_count
        self._shop_count = max(card_count // _CARDS_PER_SHOP, 50)

    def draw_cards(self, count: int) -> IntArray:
        # The power makes some cards several times as active as others.
        return (self.rng.random(count) ** 1.3 * self._card_count).astype(np.int64)

    def draw_shops(self, count: int) -> IntArray:
        """Return shops by popularity, whatever the cards' habits."""
        return self._select_shops(self.rng.random(count))

    def draw_online_shops(self, count: int) -> IntArray:
        shops = self.draw_shops(20 * count + 100)
        return self.rng.choice(shops[compute_online_mask(shops)], count)

    def draw_payments(self, cards: IntArray, shops: IntArray | None = None) -> Payments:
        """Return a payment that follows the habits of each of `cards`, at `shops` if given."""
        if shops is None:
            shops = self._draw_usual_shops(cards)
        spending_quantiles = compute_trait(cards, Trait.SPENDING_LEVEL)
        spending_levels = (spending_quantiles / (1 - spending_quantiles)) ** 0.55
        amounts = _MEDIAN_AMOUNTS[compute_category_indices(shops)] * spending_levels
        amounts *= self.rng.lognormal(0, 0.3, len(cards))
        return Payments(cards, shops, self._draw_usual_devices(cards), amounts)

    def _draw_usual_shops(self, cards: IntArray) -> IntArray:
        slots = self.rng.integers(_FAVOURITE_SHOP_COUNT, size=len(cards))
        quantiles = compute_trait(cards * _FAVOURITE_SHOP_COUNT + slots, Trait.FAVOURITE_SHOP)
        is_favourite = self.rng.random(len(cards)) < _FAVOURITE_SHOP_FRACTION
        return np.where(is_favourite, self._select_shops(quantiles), self.draw_shops(len(cards)))

    def _select_shops(self, quantiles: NDArray[np.float64]) -> IntArray:
        rescaled = np.maximum(quantiles - _BUSIEST_SHOP_FRACTION, 0) / (1 - _BUSIEST_SHOP_FRACTION)
        return (rescaled**1.5 * self._shop_count).astype(np.int64)

    def _draw_usual_devices(self, cards: IntArray) -> IntArray:
        """A card's own device has the card's number."""
        household_devices = self._card_count + cards // _CARDS_PER_HOUSEHOLD
        limits = np.cumsum(
            [_NEW_DEVICE_FRACTION, _HOUSEHOLD_DEVICE_FRACTION, _MISSING_DEVICE_FRACTION]
        )
        choices: list[Any] = [draw_new_entities(self.rng, len(cards)), household_devices, NO_DEVICE]
        return np.choose(limits.searchsorted(self.rng.random(len(cards))), [*choices, cards])
