"""Refuses to hash a private entity field with the public key, which anyone could reverse."""

import ipaddress
import re
from collections.abc import Sequence
from contextlib import suppress

from skewline.events.card_numbers import DIGIT_RUN_PATTERN
from skewline.events.masking import holds_card_numbers, is_private_text
from skewline.events.sensitive_names import is_secret_field
from skewline.features.values import Scalar
from skewline.messages.public import normalize_id
from skewline.settings.aggregates import KEY_REMEDY

_WINDOW_SIZE = 64
_MIN_ESTABLISHED_ROW_COUNT = 1000
_MIN_PRIVATE_COUNT = 3
_PHONE_PATTERN = re.compile(
    r"\+[\d ().-]{7,20}|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}|0\d{1,4}[ -][\d -]{6,12}"
)
_PHONE_OR_IP_NAME_PATTERN = re.compile(
    r"(?i:phone|msisdn|mobile)|(?<![A-Za-z])(?i:ip|tel)(?![a-z])|[a-z]I[Pp](?![a-z])"
)
_DIGITS_PATTERN = re.compile(r"[\d ().-]{7,20}")


class EntityValidator:
    """Judges one field by its last distinct values."""

    def __init__(self, field_name: str) -> None:
        self._field_name = field_name
        self._is_secret = is_secret_field((field_name,))
        self._has_private_name = bool(_PHONE_OR_IP_NAME_PATTERN.search(field_name))
        self._is_private_by_text: dict[str, bool] = {}

    def find_error(self, values: Sequence[Scalar], row_count: int) -> str | None:
        """`row_count` is the size of its table. A few odd values must not stop a service."""
        window = self._is_private_by_text
        new_texts = dict.fromkeys(filter(None, map(normalize_id, values))).keys() - window.keys()
        window |= {text: self._is_private(text) for text in new_texts}
        for text in list(window)[:-_WINDOW_SIZE]:
            del window[text]
        private_texts = [text for text, is_private in window.items() if is_private]
        # One long id in ten passes the Luhn check by chance.
        certain_count = sum(not DIGIT_RUN_PATTERN.search(text) for text in private_texts)
        if row_count >= _MIN_ESTABLISHED_ROW_COUNT or not private_texts:
            is_refused = 2 * len(private_texts) > _WINDOW_SIZE
        elif row_count and len(private_texts) < _MIN_PRIVATE_COUNT:
            is_refused = False
        else:
            is_refused = (
                len(private_texts) == len(window)
                or holds_card_numbers(list(window), self._field_name)
                or 10 * certain_count > len(window)
            )
        if not is_refused and not self._is_secret:
            return None
        return (
            f"--entity {self._field_name} holds secrets, card numbers, e-mail addresses, phone "
            "numbers or IP addresses, whose hashes could be reversed without a secret key; "
            f"{KEY_REMEDY}"
        )

    def _is_private(self, text: str) -> bool:
        with suppress(ValueError):
            ipaddress.ip_address(text)
            return True
        return bool(
            is_private_text(text)
            or _PHONE_PATTERN.fullmatch(text)
            or (self._has_private_name and _DIGITS_PATTERN.fullmatch(text))
        )
