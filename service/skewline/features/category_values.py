"""Selects the values of a categorical field that get a column."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import islice
from typing import Any

from skewline.events.masking import MASK, is_private_text
from skewline.features.derivations import get_domain
from skewline.features.values import MAX_TEXT_LENGTH, normalize_category

MAX_CATEGORY_VALUES = 48
"""A category gets columns for this many frequent values, and as many recurring fraud values."""
MAX_SMALL_CATEGORY_VALUES = 96
"""With so few values, each recurring one gets a column, so that queries explore every value."""
MIN_DOMAIN_MAILBOX_COUNT = 5
"""A domain with fewer mailboxes can name a person or a family."""
_ADDRESS_PATTERN = re.compile(r"(?:[^<@]*<)?([^\s@<+]+)[^\s@]*@[\w-]+(?:\.[\w-]+)+>?")


def select_category_values(
    values: Sequence[Any], fraud_values: Sequence[Any], allowed_texts: Container[str] | None = None
) -> dict[str, int]:
    """Return each selected value with its count in `values`."""
    counts = count_categories(values)
    fraud_counts = count_categories([v for v in fraud_values if type(v) not in (list, dict)])

    def select_common_texts(
        text_counts: Counter[str], min_count: int, max_length: int
    ) -> list[str]:
        texts = (
            text
            for text, count in text_counts.most_common()
            if count >= min_count
            and (allowed_texts is None or text in allowed_texts)
            and not is_private_text(text)
        )
        return list(islice(texts, max_length))

    max_length = len(counts) if len(counts) <= MAX_SMALL_CATEGORY_VALUES else MAX_CATEGORY_VALUES
    frequent_texts = select_common_texts(counts, max(2, len(values) // 300), max_length)
    if sum(counts[text] for text in frequent_texts) < len(values) / 5:
        frequent_texts = []
    # A rare value, such as one merchant's id, gets a column if it recurs among frauds.
    recurring_fraud_texts = select_common_texts(fraud_counts, 2, MAX_CATEGORY_VALUES)
    return {text: counts[text] for text in sorted({*frequent_texts, *recurring_fraud_texts})}


def count_categories(values: Sequence[Any]) -> Counter[str]:
    counts: Counter[str] = Counter()
    # The type is part of the key because True == 1 and False == 0.
    for (_, value), count in Counter(zip(map(type, values), values, strict=True)).items():
        text = normalize_category(value)
        # Scorers read unmasked card numbers, so a masked value would never match.
        if len(text) <= MAX_TEXT_LENGTH and MASK not in text:
            counts[text] += count
    return counts


def find_shared_domains(addresses: Iterable[Any]) -> set[str]:
    """Return the domains that have enough distinct mailboxes. `ann+1@` and `Ann@` are one."""
    mailboxes_by_domain: dict[str | None, set[str]] = defaultdict(set)
    for address in {address for address in addresses if type(address) is str}:
        if match := _ADDRESS_PATTERN.fullmatch(address.strip()):
            mailboxes_by_domain[get_domain(address)].add(match[1].lower())
    return {
        domain
        for domain, mailboxes in mailboxes_by_domain.items()
        if domain and len(mailboxes) >= MIN_DOMAIN_MAILBOX_COUNT
    }
