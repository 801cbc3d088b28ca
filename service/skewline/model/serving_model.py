"""Loads a ModelRecord and computes margins."""

from functools import cached_property

import numpy as np

from skewline.features.aggregate_columns import STATISTICS
from skewline.features.decoder import Decoder, Matrix
from skewline.learn.acquisition import compute_novelty, compute_squared_distances
from skewline.learn.oblivious_trees import NetworkWithTrees, ServingPredictor, get_network
from skewline.learn.predictors import FloatArray, KernelMachine, Network
from skewline.messages.layout import Layout
from skewline.messages.models import ModelRecord
from skewline.messages.stored import UnreadableRecordError

_OUTLIER_MARGIN_OFFSET = -7.0
"""Shifts outlier scores to about 0.001, below a fitted model's scores for suspected frauds."""


class Model:
    def __init__(self, record: ModelRecord, decoder: Decoder) -> None:
        self.record = record
        self.decoder = decoder
        self.predictor: ServingPredictor | None = None
        arrays = {name: array.unpack() for name, array in record.arrays.items()}
        self.false_negative_direction = (
            record.false_negative_direction.unpack()
            if record.false_negative_direction
            else np.zeros(record.layout.width)
        )
        self.landmarks = record.landmarks.unpack() if record.landmarks else self.baseline_row[None]
        if record.sample_margins:
            record.sample_margins.unpack()  # A corrupt array makes the model unreadable.
        try:
            if record.kind == "rbf":
                self.predictor = KernelMachine(**arrays)  # type: ignore[arg-type]
            elif record.kind == "relu_trees":
                self.predictor = NetworkWithTrees.from_arrays(arrays)
            elif record.kind != "outlier":
                self.predictor = Network(record.kind, **arrays)
            with np.errstate(all="ignore"):
                probe_rows = np.ones((2, record.layout.width), np.float32)
                probe_outputs = (
                    self.predict_margins(probe_rows)
                    + probe_rows @ self.false_negative_direction
                    + compute_novelty(probe_rows, self.baseline_row, self.landmarks)
                )
        except TypeError, ValueError, LookupError:
            shapes = {name: array.shape for name, array in arrays.items()} | {
                "false_negative_direction": self.false_negative_direction.shape,
                "landmarks": self.landmarks.shape,
            }
            raise UnreadableRecordError(
                f"model {record.version}: array shapes {shapes} do not match "
                f"kind={record.kind} and layout.width={record.layout.width}"
            ) from None
        if not np.isfinite(probe_outputs).all():
            raise UnreadableRecordError(f"model {record.version}: the weights are not finite")

    @classmethod
    def load(cls, record: ModelRecord, id_field: str | None, previous_model: Model | None) -> Model:
        """Reuse the decoder of `previous_model` if the layout is unchanged, as it usually is."""
        if previous_model and previous_model.decoder.has_same_inputs(record.layout):
            return cls(record, previous_model.decoder)
        try:
            return cls(record, Decoder(record.layout, id_field))
        except TypeError, ValueError, KeyError:
            raise UnreadableRecordError(f"model {record.version}: the layout is invalid") from None

    @property
    def is_trained(self) -> bool:
        return self.record.stage == "trained"

    @cached_property
    def baseline_row(self) -> Matrix:
        return build_baseline_row(self.record.layout)

    @cached_property
    def feature_weights(self) -> FloatArray:
        """The network's gain per column, or all ones if the predictor has no non-zero gain."""
        if (network := get_network(self.predictor)) and network.gain.any():
            return network.gain.astype(np.float32)
        return np.ones(self.record.layout.width, np.float32)

    @cached_property
    def _outlier_weights(self) -> Matrix:
        layout = self.record.layout
        weights = np.ones(layout.width, np.float32)
        for field, columns in list(layout.iter_column_slices())[len(layout.features) :]:
            statistic = STATISTICS.get(field.path[0])
            weights[columns] = statistic.outlier_weight if statistic else 0
        return weights

    def scale_for_outliers(self, features: Matrix) -> Matrix:
        """Until the first frauds are known, the many aggregates must not outweigh the fields."""
        is_weighted = self.record.layout.aggregates and not self.is_trained
        return features * self._outlier_weights if is_weighted else features

    def predict_margins(self, features: Matrix) -> FloatArray:
        if self.predictor:
            return self.predictor.margin(features)
        distances = compute_squared_distances(
            *map(self.scale_for_outliers, (features, self.baseline_row))
        )
        return _OUTLIER_MARGIN_OFFSET + np.log1p(distances / max(1, len(self.baseline_row)))


def build_baseline_row(layout: Layout) -> Matrix:
    """Return a row with numeric fields at their median and categories at their frequencies."""
    row = np.zeros(layout.width, np.float32)
    for field, column_slice in layout.iter_column_slices():
        frequencies = list(field.category_frequencies.values())
        other_frequency = (
            1 - sum(frequencies) - field.missing_rate if field.kind == "category" else 0
        )
        row[column_slice] = [*frequencies, other_frequency, field.missing_rate][: field.width]
    return row
