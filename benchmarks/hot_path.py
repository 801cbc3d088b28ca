"""Time to decode, score and encode an event, compared with parsing it with orjson alone."""

import gc
import sys
import time

import numpy as np
import orjson

from benchmarks import document, streams
from skewline.messages.records import ConsumerBatch
from skewline.model.decision_policy import DecisionPolicy
from skewline.model.prediction import convert_margins_to_scores
from skewline.scorer.score_encoding import encode_scores

BATCH_SIZE = 2000
TARGET_RATIO = 0.8


def main() -> None:
    options = document.create_argument_parser(__doc__).parse_args()
    rows = streams.load_ulb_events(options.data)
    model = streams.run_replay(rows, ignore=["Time"]).model
    batches = [
        ConsumerBatch(
            "payments",
            [0] * BATCH_SIZE,
            list(range(start, start + BATCH_SIZE)),
            [None] * BATCH_SIZE,
            rows.events[start : start + BATCH_SIZE],
        )
        for start in range(100_000, 200_000, BATCH_SIZE)
    ]
    features = model.decoder.decode(batches[0].values).features

    def process_batch(batch: ConsumerBatch) -> None:
        decoded = model.decoder.decode(batch.values)
        margins = model.predict_margins(decoded.features)
        encode_scores(
            batch,
            decoded.ids,
            convert_margins_to_scores(margins),
            DecisionPolicy.from_model_record(model.record).flag_events(margins),
            model.record,
        )

    steps = {
        "`orjson.loads` and `np.array` alone": lambda batch: np.array(
            [list(orjson.loads(value).values()) for value in batch.values]
        ),
        "decode, score and encode": process_batch,
        "of which the model": lambda _: model.predict_margins(features),
    }
    gc.freeze()
    microseconds_per_event = {name: [] for name in steps}
    for _ in range(9):
        for name, run_step in steps.items():
            start_time = time.perf_counter()
            for batch in batches:
                run_step(batch)
            elapsed_seconds = time.perf_counter() - start_time
            microseconds_per_event[name].append(elapsed_seconds / len(batches) / BATCH_SIZE * 1e6)
    medians = [float(np.median(samples)) for samples in microseconds_per_event.values()]
    table = [
        [name, f"{median:.2f}", f"{median / medians[0]:.2f}"]
        for name, median in zip(steps, medians, strict=True)
    ]
    document.publish_table(
        "performance.md", "hot-path", ["", "µs an event", "ratio"], table, write=options.write
    )
    if medians[1] > TARGET_RATIO * medians[0]:
        sys.exit(f"time ratio {medians[1] / medians[0]:.2f} exceeds TARGET_RATIO={TARGET_RATIO}")


if __name__ == "__main__":
    main()
