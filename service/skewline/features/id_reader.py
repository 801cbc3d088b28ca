"""Reads each event's id together with its features."""

from typing import Any

from skewline.features.named_reader import NamedFieldReader
from skewline.features.values import Scalar
from skewline.messages.public import MAX_ID_LENGTH, normalize_id


class IdReader(NamedFieldReader):
    def _normalize_values(self, values: list[Scalar]) -> list[Any]:
        value_types = set(map(type, values))
        if value_types in ({str}, {int}):
            ids: list[Any] = values if value_types == {str} else list(map(str, values))
            if all(ids) and max(map(len, ids)) <= MAX_ID_LENGTH:
                return ids
        return list(map(normalize_id, values))
