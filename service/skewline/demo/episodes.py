"""Bursts of related payments: the fraud patterns, and the genuine bursts that resemble them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skewline.demo.population import (
    CATEGORIES,
    IntArray,
    Payments,
    Population,
    compute_category_indices,
    compute_online_mask,
    draw_new_entities,
)

_TRAVEL_INDEX = [category.name for category in CATEGORIES].index("travel")


@dataclass(frozen=True)
class EpisodeType:
    name: str
    size_range: tuple[int, int]
    """The least and the greatest number of payments."""
    mean_gap_rows: float
    draw_payments: Callable[[Population, IntArray], Payments]
    """Takes the number of payments in each episode."""

    def draw_episodes(
        self, population: Population, row_count: int, row_fraction: float
    ) -> tuple[IntArray, Payments]:
        """Return the indices of about `row_fraction` of `row_count` rows, and their payments."""
        rng = population.rng
        episode_count = rng.poisson(row_count * row_fraction / np.mean(self.size_range))
        sizes = rng.integers(*self.size_range, size=episode_count, endpoint=True)
        offsets = rng.geometric(1 / self.mean_gap_rows, sizes.sum()).cumsum()
        start_rows = rng.integers(row_count, size=episode_count).repeat(sizes)
        return (start_rows + offsets) % row_count, self.draw_payments(population, sizes)


def _draw_shopping_trips(population: Population, sizes: IntArray) -> Payments:
    return population.draw_payments(population.draw_cards(len(sizes)).repeat(sizes))


def _draw_large_purchases(population: Population, sizes: IntArray) -> Payments:
    payments = _draw_shopping_trips(population, sizes)
    payments.amounts *= population.rng.uniform(2, 6, sizes.sum())
    return payments


def _draw_stolen_cards(population: Population, sizes: IntArray) -> Payments:
    """A thief pays in shops that the card does not use, at amounts that other cards spend."""
    cards = population.draw_cards(len(sizes)).repeat(sizes)
    payments = population.draw_payments(cards, population.draw_shops(len(cards)))
    payments.devices = draw_new_entities(population.rng, len(sizes)).repeat(sizes)
    payments.amounts *= population.rng.uniform(2, 5, len(cards))
    return payments


def _draw_card_tests(population: Population, sizes: IntArray) -> Payments:
    """One device tries many cards."""
    shops = population.draw_online_shops(len(sizes)).repeat(sizes)
    payments = population.draw_payments(population.draw_cards(len(shops)), shops)
    payments.devices = draw_new_entities(population.rng, len(sizes)).repeat(sizes)
    payments.amounts *= population.rng.uniform(0.3, 1, len(shops))
    return payments


def _draw_account_takeovers(population: Population, sizes: IntArray) -> Payments:
    """A device that is new for the card makes a few large purchases online."""
    cards = population.draw_cards(len(sizes)).repeat(sizes)
    payments = population.draw_payments(cards, population.draw_online_shops(len(cards)))
    payments.devices = draw_new_entities(population.rng, len(sizes)).repeat(sizes)
    payments.amounts *= population.rng.uniform(3, 7, len(cards))
    return payments


def _draw_fake_shops(population: Population, sizes: IntArray) -> Payments:
    """A new travel shop charges many cards, each for several times its usual amount."""
    shops = draw_new_entities(population.rng, 500)
    shops = shops[compute_online_mask(shops) & (compute_category_indices(shops) == _TRAVEL_INDEX)]
    shops = population.rng.choice(shops, len(sizes)).repeat(sizes)
    payments = population.draw_payments(population.draw_cards(len(shops)), shops)
    payments.amounts *= population.rng.uniform(2.5, 5, len(shops))
    return payments


GENUINE_EPISODE_TYPES = (
    EpisodeType("shopping trip", (3, 6), 30, _draw_shopping_trips),
    EpisodeType("large purchase", (1, 1), 1, _draw_large_purchases),
)
FRAUD_EPISODE_TYPES = (
    EpisodeType("stolen card", (4, 9), 20, _draw_stolen_cards),
    EpisodeType("card testing", (8, 16), 10, _draw_card_tests),
    EpisodeType("account takeover", (2, 4), 40, _draw_account_takeovers),
    EpisodeType("fake shop", (6, 12), 10, _draw_fake_shops),
)
