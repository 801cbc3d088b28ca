"""Recognizes an ISO 8583 message, whose keys are the numbers of its data elements."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from skewline.features.values import normalize_category
from skewline.names import Path

_KEY_PATTERN = re.compile(r"(?i)(?:de|f|field|bit)?[_ -]?([0-9]{1,3})")
_MESSAGE_TYPE_PATTERN = re.compile(r"[012]?[1-4][0-3][0-3]")
# In a JSON number, the code 003000 has lost its leading zeros.
_PROCESSING_CODE_PATTERN = re.compile(r"[0-9]{6}|0|[0-9]{1,3}00")
_MAX_PROCESSING_CODE_COUNT = 20
_AMOUNT_ELEMENTS = {4, 5, 6, 8, 28, 29, 30, 31}
_TIME_ELEMENTS = {7, 12, 13, 15, 16, 17}
_CURRENCY_ELEMENTS = {4: 49, 5: 50, 6: 51}


class DataElement(NamedTuple):
    role: Literal["amount", "timestamp", "code"]
    currency_path: Path | None


def find_data_elements(values_by_path: Mapping[Path, Sequence[Any]]) -> dict[Path, DataElement]:
    paths_by_parent: dict[str, dict[int, Path]] = {}
    for path in values_by_path:
        parent_name, _, key = ".".join(path).rpartition(".")
        if match := _KEY_PATTERN.fullmatch(key):
            paths_by_parent.setdefault(parent_name, {})[int(match[1])] = path
    return {
        path: DataElement(
            "amount"
            if number in _AMOUNT_ELEMENTS
            else "timestamp"
            if number in _TIME_ELEMENTS
            else "code",
            paths.get(_CURRENCY_ELEMENTS.get(number, -1)),
        )
        for paths in paths_by_parent.values()
        if _is_message({number: values_by_path[path] for number, path in paths.items()})
        for number, path in paths.items()
    }


def _is_message(values_by_number: Mapping[int, Sequence[Any]]) -> bool:
    """Numbered columns, as in a file without a header, have no gaps and no such codes."""
    if 4 not in values_by_number or max(values_by_number) <= len(values_by_number):
        return False
    message_types, processing_codes = (
        set(map(normalize_category, values_by_number.get(number, ()))) for number in (0, 3)
    )
    if message_types:
        return all(map(_MESSAGE_TYPE_PATTERN.fullmatch, message_types))
    return 0 < len(processing_codes) <= _MAX_PROCESSING_CODE_COUNT and all(
        map(_PROCESSING_CODE_PATTERN.fullmatch, processing_codes)
    )
