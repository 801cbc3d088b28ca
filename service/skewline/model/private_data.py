"""Finds models that hold data which the current redaction rules remove."""

from collections.abc import Iterable
from functools import lru_cache

from skewline.events.card_numbers import DIGIT_RUN_PATTERN
from skewline.events.masking import is_private_text
from skewline.events.sensitive_names import is_card_field, is_secret_field
from skewline.messages.layout import Layout
from skewline.names import FieldNames, Path


class PrivateDataDetector:
    def __init__(self, redact: Iterable[str]) -> None:
        self._redacted_names = list(redact)

    def has_private_data(self, layout: Layout) -> bool:
        known_paths = (field.path for field in layout.fields if self._redacted_names)
        redacted_fields = FieldNames(
            self._redacted_names, at_any_depth=True, known_paths=known_paths
        )
        return (
            layout.uses_any_field(redacted_fields)
            or any(is_secret_field(field.path) for field in layout.features)
            or any(_has_private_text(f.path, tuple(f.category_frequencies)) for f in layout.fields)
        )


# Every kept model is checked after each fit, and they share most of their fields.
@lru_cache(4096)
def _has_private_text(path: Path, values: tuple[str, ...]) -> bool:
    return any(map(is_private_text, (*path, *values))) or (
        any(map(DIGIT_RUN_PATTERN.search, values)) and is_card_field(path)
    )
