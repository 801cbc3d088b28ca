"""Finds values by their names in text that is not valid JSON: `a=b&cvv=123`, XML, broken JSON."""

import re
from collections.abc import Iterator

from skewline.events.card_numbers import DIGIT_RUN_PATTERN, MASK, Replacement
from skewline.events.sensitive_names import SECRET_HINT_PATTERN, is_card_field, is_secret_field
from skewline.names import FieldNames

_MAX_NAME_LENGTH = 48
_CARD_HINT_PATTERN = re.compile(r"card|cc|pan|account")
_DELIMITER_PATTERN = re.compile(
    r"""(?<=[\w\]])(?:\\{0,7}["'])?"""
    r"""(?:\s{0,8}+(?:=>|[:=>])\s{0,32}+|(?: is)? #?(?=[0-9]{3,6}\b))"""
)
_REVERSED_NAME_PATTERN = re.compile(r"[\w .\[\]-]+")
# A quoted value ends at a quote with the same escaping, or at the end of truncated text.
_VALUE_PATTERN = re.compile(
    r"""(?P<quote>\\{0,7}["'])(?P<quoted>(?:(?!(?P=quote))(?:\\\\(?=")|\\?.))*+)"""
    r"""|(?P<nested>\[[^\]]*+\]?|\{[^}]*+\}?)"""
    r"""|(?P<bare>[^\s&,"<}]++)""",
    re.DOTALL,
)
_VALUE_PATTERNS_BY_SYMBOL = {
    "=": re.compile(r"""(?P<form>[^\s&"'\\][^\s&"]*+)"""),
    ">": re.compile(r"(?P<xml>[^<]++)"),
}


def find_named_values(
    text: str, redacted_fields: FieldNames | None = None
) -> Iterator[Replacement]:
    """Yield a mask for the value of each secret field, card number field or redacted field."""
    if redacted_fields is None and not _has_name_hint(text):
        return
    end = 0
    for delimiter in _DELIMITER_PATTERN.finditer(text):
        if delimiter.start() < end:
            continue
        prefix = text[max(end, delimiter.start() - _MAX_NAME_LENGTH) : delimiter.start()]
        if not (reversed_name := _REVERSED_NAME_PATTERN.match(prefix[::-1])):
            continue
        name, symbol = reversed_name[0][::-1], delimiter[0].strip()
        if prefix.endswith(f"</{name}") or (redacted_fields is None and not _has_name_hint(name)):
            continue
        # In prose, the start of a name is unknown.
        words = name.replace("[", ".").replace("]", "").split()
        paths = [(" ".join(words[-count:]),) for count in range(1, min(3, len(words)) + 1)]
        if any(
            is_secret_field(path) or (redacted_fields and path in redacted_fields) for path in paths
        ):
            pattern = _VALUE_PATTERNS_BY_SYMBOL.get(symbol)
            if value := (pattern and pattern.match(text, delimiter.end())) or _VALUE_PATTERN.match(
                text, delimiter.end()
            ):
                start, end = value.span(value.lastgroup or 0)
                if start < end:
                    yield start, end, MASK
        elif any(map(is_card_field, paths)):
            start = delimiter.end() + text.startswith(('"', "'"), delimiter.end())
            run = DIGIT_RUN_PATTERN.match(text, start, start + 32)
            if run:
                end = run.end()
                yield start, end, MASK


def _has_name_hint(text: str) -> bool:
    lowercase_text = text.lower()
    return bool(
        SECRET_HINT_PATTERN.search(lowercase_text) or _CARD_HINT_PATTERN.search(lowercase_text)
    )
