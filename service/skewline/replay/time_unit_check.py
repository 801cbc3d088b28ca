"""Warns of a --time column that may count hours or days, whatever its name."""

from skewline.settings.commands import ReplaySettings

_MAX_RELATIVE_SECONDS = 1e6
"""Above it, a count of hours would exceed a century."""
_MAX_SUSPECT_DURATION_SECONDS = 4 * 3600


def find_time_unit_warning(settings: ReplaySettings, start: float, end: float) -> str | None:
    """Seconds from 0 are a valid time, so only a setting that depends on durations warrants it."""
    uses_durations = (
        settings.budget.per_second
        or settings.label_delay.seconds
        or (settings.chargebacks and settings.chargeback_delay.seconds)
        or settings.entity
    )
    is_suspect = abs(end) < _MAX_RELATIVE_SECONDS and end - start < _MAX_SUSPECT_DURATION_SECONDS
    if settings.time_format or not uses_durations or not is_suspect:
        return None
    return (
        f"The field {settings.time} (--time) is read as seconds, so the file spans only "
        f"{(end - start) / 60:,.1f} minutes. If it has another unit, set --time-format hours, "
        "days or minutes; --time-format seconds confirms this one."
    )
