"""Learns which fields hold card numbers, and which hold long ids that only resemble them."""

import math
import re
from dataclasses import dataclass, field

from skewline.events.card_numbers import (
    DIGIT_RUN_PATTERN,
    MASK,
    MAX_CARD_LENGTH,
    is_card_number,
    is_in_card_range,
    mask_digits,
)
from skewline.events.ibans import find_ibans
from skewline.events.masking import mask_text
from skewline.events.sensitive_names import is_card_field
from skewline.names import FieldNames, Path

MAX_TRACKED_FIELDS = 1024
_MAX_TRACKED_VALUES = 128
_MIN_LUHN_FAILURES_FOR_ID = 8

# Card numbers that are already masked count too: otherwise only the Luhn failures would remain.
_LONG_NUMBER_PATTERN = re.compile(r"([A-Za-z_#-]{0,16}+)([0-9](?:[ -]?[0-9*]){10,18})")
# One long number inside a reference or a URL, such as "ord_2027_5…" or "https://a.example/o/5…".
_EMBEDDED_NUMBER_PATTERN = re.compile(
    r"((?:[A-Za-z_#/:.-]|[0-9]{1,8}+(?![0-9*])){0,96}+)([0-9][0-9*]{11,18}+)([_/.-][\w/.-]{0,32}+)?"
)
_DIGITS_PATTERN = re.compile(r"[0-9*]+")


@dataclass(slots=True)
class _LuhnSample:
    """The Luhn results of the latest distinct values, by hash."""

    has_card_name: bool
    results: dict[int, bool] = field(default_factory=dict)
    card_count: int = 0

    def add_value(self, digits: str, is_card: bool) -> None:
        if (value_hash := hash(digits)) not in self.results:
            self.results[value_hash] = is_card
            self.card_count += is_card
            if len(self.results) > _MAX_TRACKED_VALUES:
                self.card_count -= self.results.pop(next(iter(self.results)))

    def indicates_cards(self) -> bool:
        return self.has_card_name or 2 * self.card_count > len(self.results)

    def indicates_ids(self) -> bool:
        """A tenth of ids pass the Luhn check. Allow four standard deviations above that."""
        count = len(self.results)
        return count - self.card_count >= _MIN_LUHN_FAILURES_FOR_ID and self.card_count <= min(
            count / 3, 0.1 * count + 1.2 * math.sqrt(count)
        )


class CardFieldMasker:
    """Masks a field's value by the evidence of its earlier values."""

    def __init__(self, *, is_stateless: bool = False) -> None:
        self._max_sample_count = 0 if is_stateless else MAX_TRACKED_FIELDS
        self._samples: dict[int, _LuhnSample] = {}

    def mask_long_number(self, path: Path, text: str) -> str | None:
        """Record `text` and return it, masked or not. Return None if it is not one long number."""
        if text.isdigit() and not is_in_card_range(text) and self._has_no_cards(path):
            # The fast path, for epoch times.
            return text if text.isascii() else None
        if not (match := _LONG_NUMBER_PATTERN.fullmatch(text)):
            return None
        prefix, number = match.groups()
        digits = number.replace(" ", "").replace("-", "")
        is_masked = MASK in digits
        if ("*" in digits and not is_masked) or (prefix and any(find_ibans(text))):
            return None
        is_in_range = is_masked or is_in_card_range(digits)
        is_card = is_masked or (is_in_range and is_card_number(digits))
        field_sample = self._get_sample(path, None)
        field_sample.add_value(digits, is_card)
        is_id = False
        if is_in_range:
            # Ids excuse only values of their own format, not a card number among them.
            id_sample = self._get_sample(path, _DIGITS_PATTERN.sub("0", text))
            id_sample.add_value(digits, is_card)
            is_id = id_sample.indicates_ids()
        holds_cards = field_sample.indicates_cards()
        if is_masked:
            return mask_text(text)
        if holds_cards:
            return prefix + mask_digits(digits)
        if is_id or (text == digits and not is_card):
            return text
        return mask_text(text)

    def is_embedded_id(self, path: Path, text: str, redacted_fields: FieldNames | None) -> bool:
        """Record `text`. Return True if its only long number is an id, by its format's evidence."""
        if not (match := _EMBEDDED_NUMBER_PATTERN.fullmatch(text)):
            return False
        prefix, digits, suffix = match.groups("")
        if MASK not in digits and not is_in_card_range(digits):
            return False
        sample = self._get_sample(path, _DIGITS_PATTERN.sub("0", text))
        sample.add_value(digits, MASK in digits or is_card_number(digits))
        if sample.has_card_name or not sample.indicates_ids() or any(find_ibans(text)):
            return False
        # The remainder includes a short number, so that "cvv:5…" is still recognized.
        remainder = f"{prefix}000{suffix}"
        return mask_text(remainder, redacted_fields) == remainder

    def mask_other_numbers(self, path: Path, text: str) -> str:
        """In a card number field, mask every long number in `text`, valid or not."""
        if not DIGIT_RUN_PATTERN.search(text):
            return text
        sample = self._samples.get(hash((path, None))) or self._get_sample(path, None)
        holds_cards = sample.has_card_name or (sample.card_count >= 4 and sample.indicates_cards())
        return DIGIT_RUN_PATTERN.sub(_mask_digit_run, text) if holds_cards else text

    def _has_no_cards(self, path: Path) -> bool:
        sample = self._samples.get(hash((path, None)))
        return bool(
            sample
            and not (sample.card_count or sample.has_card_name)
            and len(sample.results) == _MAX_TRACKED_VALUES
        )

    def _get_sample(self, path: Path, value_format: str | None) -> _LuhnSample:
        """Evict the least recently used sample, so that unique keys cannot exhaust memory."""
        key = hash((path, value_format))
        sample = self._samples.pop(key, None) or _LuhnSample(is_card_field(path))
        self._samples[key] = sample
        if len(self._samples) > self._max_sample_count:
            del self._samples[next(iter(self._samples))]
        return sample


def _mask_digit_run(run: re.Match[str]) -> str:
    digits = "".join(filter(str.isdigit, run[0]))
    return mask_digits(digits) if len(digits) <= MAX_CARD_LENGTH else MASK
