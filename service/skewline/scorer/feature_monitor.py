"""Detects features whose missing rate, type or scale differs from the model's layout."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from skewline import metrics
from skewline.features.decoder import DecodedBatch, Decoder
from skewline.messages.layout import Field
from skewline.names import Path
from skewline.step_output import StepOutput

_MIN_SAMPLE_ROW_COUNT = 400
_MAX_SAMPLE_ROWS_PER_BATCH = 50
_MAX_SCALE_RATIO = 20.0


class FeatureMonitor:
    def __init__(self) -> None:
        self._decoder: Decoder | None = None
        self._anomalies_by_field: dict[str, str] = {}
        self._reset_statistics()

    def _reset_statistics(self) -> None:
        self._event_count = 0
        self._missing_counts: Counter[Path] = Counter()
        self._wrong_type_counts: Counter[Path] = Counter()
        self._sampled_rows: list[NDArray[np.float64]] = []

    def update(self, decoded_batch: DecodedBatch, decoder: Decoder, output: StepOutput) -> None:
        if decoder is not self._decoder:
            self._decoder = decoder
            self._reset_statistics()
        self._event_count += len(decoded_batch.features)
        self._missing_counts.update(
            {path: int(mask.sum()) for path, mask in decoded_batch.missing_masks.items()}
        )
        self._wrong_type_counts.update(decoded_batch.wrong_type_counts)
        stride = 1 + len(decoded_batch.converted_numbers) // _MAX_SAMPLE_ROWS_PER_BATCH
        self._sampled_rows.extend(decoded_batch.converted_numbers[::stride].copy())
        if decoded_batch.wrong_type_counts:
            for field in decoder.layout.features:
                if wrong_type_count := decoded_batch.wrong_type_counts.get(field.path):
                    output.metrics.increment_counter(
                        metrics.WRONG_TYPE_VALUES, wrong_type_count, field.name
                    )
        if len(self._sampled_rows) >= _MIN_SAMPLE_ROW_COUNT:
            self._report_anomalies(decoder, output)
            self._reset_statistics()

    def _report_anomalies(self, decoder: Decoder, output: StepOutput) -> None:
        numeric_paths = (field.path for field in decoder.number_fields)
        magnitudes = dict(zip(numeric_paths, self._compute_median_magnitudes(), strict=True))
        descriptions = {
            field.name: self._detect_anomaly(field, magnitudes.get(field.path, 0))
            for field in decoder.layout.features
        }
        anomalies = {field_name: anomaly for field_name, anomaly in descriptions.items() if anomaly}
        # The replay summary selects these log messages by the prefix "The field".
        for field_name in anomalies.keys() - self._anomalies_by_field.keys():
            output.log_warning(
                f"The field {field_name} {anomalies[field_name]}. "
                "Check its producer, or exclude it with --ignore."
            )
        for field_name in self._anomalies_by_field.keys() - anomalies.keys():
            output.log_info(f"The field {field_name} matches the model's layout again.")
        self._anomalies_by_field = anomalies
        output.metrics.set_gauge(metrics.BROKEN_FIELD, dict.fromkeys(anomalies, 1))

    def _compute_median_magnitudes(self) -> list[float]:
        """Return the median non-zero magnitude of each numeric field.

        The result is 0 for a field with fewer than _MIN_SAMPLE_ROW_COUNT // 4 non-zero values.
        """
        magnitudes = np.sort(np.nan_to_num(np.abs(np.array(self._sampled_rows).T)))
        nonzero_counts = np.count_nonzero(magnitudes, axis=1)
        medians = magnitudes[np.arange(len(magnitudes)), -1 - nonzero_counts // 2]
        return np.where(nonzero_counts >= _MIN_SAMPLE_ROW_COUNT // 4, medians, 0).tolist()

    def _detect_anomaly(self, field: Field, median_magnitude: float) -> str | None:
        missing_rate = self._missing_counts[field.path] / self._event_count
        wrong_type_rate = self._wrong_type_counts[field.path] / self._event_count
        if missing_rate > field.missing_rate + max(0.2, (1 - field.missing_rate) / 2):
            if wrong_type_rate > missing_rate / 2:
                return f"has changed type in {wrong_type_rate:.0%} of events"
            return f"is missing from {missing_rate:.0%} of events, up from {field.missing_rate:.0%}"
        if median_magnitude and field.median_magnitude:
            scale_ratio = median_magnitude / field.median_magnitude
            if not 1 / _MAX_SCALE_RATIO < scale_ratio < _MAX_SCALE_RATIO:
                return f"has changed scale by a factor of {scale_ratio:.3g}"
        return None
