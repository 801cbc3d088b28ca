"""Derives the id of an imported row that has none, so that a repeated import adds no label."""

import hashlib
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec

from skewline.admin.labels import load_stored_cases
from skewline.bus.port import Bus
from skewline.errors import SkewlineError
from skewline.events.card_numbers import MASK, mask_digits, passes_luhn_check
from skewline.events.parsing import Event
from skewline.events.redaction import EventRedactor
from skewline.features.derivations import CURRENCY_SUFFIX
from skewline.messages.topics import Topics
from skewline.names import FieldNames, Path
from skewline.step_output import StepOutput

_ID_PREFIX = "import:"
_LEGACY_CARD_PATTERN = re.compile(
    r"[2-6](?<!\d.)(?<!\d\..)"
    r"(?:\d{12,18}|\d{3}([ -])(?:\d{4}\1\d{4}\1\d{4}(?:\d{3})?|\d{6}\1\d{4,5}))"
    r"(?!\d|\.\d*[1-9])",
    re.ASCII,
)


class ImportIdGenerator:
    """Hashes the redacted row: a hash that covers a security code reveals it by brute force.

    Earlier releases redacted less before hashing, kept envelopes, and dropped currencies.
    Their id is used if the deployment has it.
    """

    def __init__(self, bus: Bus, topics: Topics, redact: Sequence[str]) -> None:
        self._bus, self._topics = bus, topics
        self._redactor = EventRedactor(redact, is_stateless=True)
        self._legacy_redacted_fields = FieldNames(redact)

    def generate_id(self, event: Event, original_event: Event | None = None) -> str:
        """`original_event` is `event` as the file has it, if that has an envelope."""
        event_id = _hash_event(self._redactor.redact_event(event))
        legacy_event = {
            key: value
            for key, value in (original_event or event).items()
            if not key.endswith(CURRENCY_SUFFIX)
        }
        legacy_ids = [
            _hash_event(msgspec.json.encode(self._apply_legacy_redaction(legacy_event, ())))
        ]
        if legacy_event != event:
            legacy_ids.append(_hash_event(self._redactor.redact_event(legacy_event)))
        return next(
            (key for key in legacy_ids if key != event_id and key in self._stored_ids), event_id
        )

    @cached_property
    def _stored_ids(self) -> set[str]:
        try:
            cases = load_stored_cases(self._bus, self._topics, self._redactor, StepOutput())
        except SkewlineError:
            # The deployment is new or has lost its state, so it has no label to duplicate.
            return set()
        return {case.id for case in cases if case.id.startswith(_ID_PREFIX)}

    def _apply_legacy_redaction(self, value: Any, path: Path) -> Any:
        """Stored ids depend on these rules, so they must never change."""
        if type(value) is dict:
            return {
                _mask_legacy_text(key): self._apply_legacy_redaction(child, (*path, key))
                for key, child in value.items()
                if (*path, key) not in self._legacy_redacted_fields
            }
        if type(value) is list:
            return [self._apply_legacy_redaction(child, path) for child in value]
        if type(value) is str:
            return _mask_legacy_text(value)
        if type(value) in (int, float) and 2e12 <= value < 1e19 and value == int(value):
            masked_text = _mask_legacy_text(str(int(value)))
            return masked_text if MASK in masked_text else value
        return value


def _hash_event(event_json: bytes) -> str:
    return _ID_PREFIX + hashlib.sha256(event_json).hexdigest()[:24]


def _mask_legacy_text(text: str) -> str:
    segments: list[str] = []
    copied_length = start = 0
    while match := _LEGACY_CARD_PATTERN.search(text, start):
        digits, start = re.sub(r"\D", "", match[0]), match.start() + 1
        if passes_luhn_check(digits):
            segments += text[copied_length : match.start()], mask_digits(digits)
            copied_length = start = match.end()
    return "".join(segments) + text[copied_length:]
