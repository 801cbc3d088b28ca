"""The records of the models topic: JSON and arrays, never a pickle."""

import base64
import math
import zlib
from typing import Any, Literal, Self

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray
from pydantic import Field, FiniteFloat, NonNegativeInt, model_validator

from skewline.messages.layout import Layout
from skewline.messages.model_card import FitStatistics, LabelCounts, ModelImport
from skewline.messages.public import Message
from skewline.messages.stored import StoredRecord, UnreadableRecordError

PIN_KEY = "pin"
PLAIN_EVENTS_SETTING = {"envelopes": "removed"}
_MAX_ARRAY_BYTES = 64 * 2**20


class Array(Message):
    dtype: Literal["<f4", "<i8"]
    shape: tuple[NonNegativeInt, ...]
    data: str
    """Row-major bytes, compressed with zlib, in base64."""

    @classmethod
    def pack(cls, array: NDArray[Any]) -> Self:
        dtype: Literal["<f4", "<i8"] = "<i8" if array.dtype.kind == "i" else "<f4"
        data = base64.b64encode(isal_zlib.compress(array.astype(dtype).tobytes(), 1)).decode()
        return cls(dtype=dtype, shape=array.shape, data=data)

    def unpack(self) -> NDArray[Any]:
        byte_count = math.prod(self.shape) * np.dtype(self.dtype).itemsize
        try:
            max_bytes = min(byte_count, _MAX_ARRAY_BYTES) + 1
            data = zlib.decompressobj().decompress(base64.b64decode(self.data), max_bytes)
            return np.frombuffer(data, self.dtype).reshape(self.shape)
        except ValueError, zlib.error:
            raise UnreadableRecordError(
                f"array `data` does not decode to dtype={self.dtype} and shape={self.shape}"
            ) from None


class ModelRecord(StoredRecord):
    """A model, keyed by its version. The key `pin` holds a copy of the pinned model."""

    format: int = 1
    EXTENDED_FORMAT = 3
    version: NonNegativeInt
    created_at: FiniteFloat
    stage: Literal["exploring", "trained"]
    promoted: bool
    verdict: str
    """The result of the promotion check."""
    fraud_count: int = Field(alias="frauds")
    genuine_count: int = Field(alias="genuine")
    waiting_label_count: int = 0
    """The labels that had no event, and so could not be used."""
    label_sequence: int = Field(alias="label_offset")
    """The sequence number of the latest label that the model was fitted on."""
    labels_topic_id: str | None = None
    next_label_offset: int | None = None
    """With `labels_topic_id`, how far the trainer had read. If null, `label_offset` + 1."""
    settings: dict[str, str]
    layout: Layout
    kind: Literal["outlier", "relu", "relu_trees", "sigmoid", "rbf"]
    arrays: dict[str, Array]
    threshold: FiniteFloat | None = None
    """The minimum margin at which an event is flagged."""
    high_margin_cutoff: FiniteFloat = Field(default=0.0, alias="usual_margin")
    """The 90th percentile of the margins of the sampled events."""
    hidden_layer_label_count: int = Field(default=0, alias="drawn_at")
    """The number of labels when the ELM's hidden units were generated."""
    false_negative_direction: Array | None = Field(default=None, alias="lead")
    """A direction in feature space towards the false negatives, used by one query strategy."""
    landmarks: Array | None = None
    """Scaled feature rows that represent labelled outliers, so queries avoid similar events."""
    held_out: dict[str, Array] = {}  # noqa: RUF012
    """Only a model of the first release has these: its labels' `offsets` and `margins`."""
    sampled_id_hashes: Array | None = None
    """The CRC-32 of the id of each sampled event that the layout or the weights come from."""
    sample_margins: Array | None = None
    """The margins of the uniform sample, ascending. They set the initial thresholds of tiers."""
    label_counts: dict[str, LabelCounts] = {}  # noqa: RUF012
    """By origin."""
    statistics: FitStatistics | None = None
    imported: ModelImport | None = None
    """Set by `models import`. Such a record is not `promoted`, so it serves only while pinned."""

    def predates_erasure(self, label_sequence: int) -> bool:
        """A model that was fitted elsewhere holds none of this deployment's events."""
        is_foreign = self.imported is not None and self.imported.is_foreign
        return self.label_sequence < label_sequence and not is_foreign

    @property
    def required_format(self) -> int:
        """Earlier releases remove no envelope, so they could read every field as missing."""
        return 0 if self.reads_envelopes else self.EXTENDED_FORMAT

    @property
    def reads_envelopes(self) -> bool:
        """True if its layout was inferred from events that still had their envelope, if any."""
        return not PLAIN_EVENTS_SETTING.items() <= self.settings.items()

    @model_validator(mode="after")
    def _validate_array_bytes(self) -> Self:
        """Each array may decompress to 1,000 times its size, so their sum needs a limit too."""
        arrays = [*self.arrays.values(), *self.held_out.values()]
        byte_counts = (math.prod(array.shape) * np.dtype(array.dtype).itemsize for array in arrays)
        if sum(byte_counts) > _MAX_ARRAY_BYTES:
            raise ValueError(f"the arrays exceed {_MAX_ARRAY_BYTES >> 20} MiB")
        return self
