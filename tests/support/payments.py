"""A payment stream on which only learning from labels ranks fraud first."""

import numpy as np

FRAUD_RATE = 0.02
FRAUD_CENTRE = (4, -3)
# Each of these genuine clusters is as large as the fraud cluster and farther from the median, so
# an outlier score ranks them above fraud.
GENUINE_OUTLIER_CENTRES = [(5, 5), (-5, -5), (-5, 4)]


class PaymentGenerator:
    def __init__(self, seed=0):
        self._rng, self.labels_by_id = np.random.default_rng(seed), {}

    def __call__(self, event_count, **extra_fields):
        centres = np.array([FRAUD_CENTRE, *GENUINE_OUTLIER_CENTRES, (0, 0)])
        cluster_indices, noise = np.empty(event_count, int), np.empty((event_count, 3))
        # Draw per event, so that the stream does not depend on `event_count`.
        for index in range(event_count):
            cluster_indices[index] = min(int(self._rng.random() / FRAUD_RATE), len(centres) - 1)
            self._rng.standard_normal(out=noise[index])
        noise[:, :2] += centres[cluster_indices]
        events = []
        for cluster_index, (a, b, log_amount) in zip(
            cluster_indices.tolist(), noise.round(3).tolist(), strict=True
        ):
            event_id = f"e{len(self.labels_by_id)}"
            self.labels_by_id[event_id] = cluster_index == 0
            event = {"id": event_id, "a": a, "b": b, "amount": round(20 * 2**log_amount, 2)}
            events.append(event | extra_fields)
        return events
