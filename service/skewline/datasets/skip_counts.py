"""Describes the rows of a file that a scorer skips."""

from collections.abc import Mapping

from skewline.errors import SkewlineError

_DESCRIPTIONS_BY_REASON = {
    "where": "by --where",
    "not_insert": "database changes other than inserts",
    "tombstone": "tombstones",
    "chargeback": "chargebacks",
}


def describe_skip_counts(counts: Mapping[str, int]) -> str:
    """
    >>> describe_skip_counts({"tombstone": 2, "where": 1000})
    '1,000 by --where, 2 tombstones'
    """
    return ", ".join(
        f"{counts[reason]:,} {description}"
        for reason, description in _DESCRIPTIONS_BY_REASON.items()
        if counts.get(reason)
    )


def reject_empty_selection(counts: Mapping[str, int], row_count: int) -> None:
    if row_count and sum(counts.values()) == row_count:
        raise SkewlineError(
            f"every row is skipped ({describe_skip_counts(counts)}); correct --where"
        )
