"""The label aggregates in a model file: each entity's values, and the time of each change."""

import base64
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from skewline.messages.aggregates import LABEL_COLUMNS
from skewline.messages.public import Message

CHANGE_DTYPE = np.dtype(
    [("hash", "<u8"), ("changed_at", "<f8"), ("values", "<f8", len(LABEL_COLUMNS))]
)
"""An entity's LABEL_COLUMNS from `changed_at` until its next change."""


class LabelHistory(Message):
    field_ids: tuple[str, ...]
    """The entity fields' ids, by which a reader verifies its hash key."""
    data: str
    """An array of CHANGE_DTYPE in base64, ordered by `hash` and then by `changed_at`."""

    @classmethod
    def pack(cls, field_ids: tuple[str, ...], changes: NDArray[Any]) -> Self:
        return cls(field_ids=field_ids, data=base64.b64encode(changes.tobytes()).decode())

    @cached_property
    def changes(self) -> NDArray[Any]:
        return np.frombuffer(base64.b64decode(self.data, validate=True), CHANGE_DTYPE)

    @model_validator(mode="after")
    def _validate_changes(self) -> Self:
        hashes, times, values = (self.changes[name] for name in ("hash", "changed_at", "values"))
        if not ((np.abs(times) <= 1e12).all() and ((values >= 0) & (values <= 1e12)).all()):
            raise ValueError("a time or a count is NaN or out of range")
        if (np.lexsort([times, hashes]) != np.arange(len(hashes))).any():
            raise ValueError("the changes are not ordered by `hash` and `changed_at`")
        return self
