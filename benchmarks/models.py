"""Live average precision of every model with every rebalancing method."""

from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from benchmarks import document, streams

BALANCE_METHODS = ["bos", "rus", "ros", "smote", "weights", "none"]
MODEL_SETTINGS = {
    "elm": {"model": "elm"},
    "elm, paper's form": {"model": "elm", "elm_form": "paper"},
    "svm, rbf": {"model": "svm"},
    "svm, linear": {"model": "svm", "kernel": "linear"},
    "isvm, rbf": {"model": "isvm"},
    "isvm, linear": {"model": "isvm", "kernel": "linear"},
}


def evaluate_settings(
    stream_name: str, data_directory: Path | None, seed_count: int, settings: dict
) -> float:
    """Return the live average precision, averaged over `seed_count` seeds."""
    stream = streams.STREAMS[stream_name]
    rows = streams.convert_to_row_chunk(streams.load_stream(stream_name, data_directory))
    results = [
        streams.run_replay(
            rows, stream.window_size, budget=stream.budgets[0], seed=seed, **settings
        )
        for seed in range(seed_count)
    ]
    return float(np.mean([result.live_quality.average_precision for result in results]))


def main() -> None:
    parser = document.create_argument_parser(__doc__)
    parser.add_argument("--stream", choices=streams.STREAMS, default="ulb")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    combinations = [
        (model, balance)
        for model in MODEL_SETTINGS
        for balance in (["none"] if model.startswith("isvm") else BALANCE_METHODS)
    ]
    tasks = (
        delayed(evaluate_settings)(
            options.stream,
            options.data,
            options.seeds,
            MODEL_SETTINGS[model] | {"balance": balance},
        )
        for model, balance in combinations
    )
    cells = {
        combination: f"{average_precision:.3f}"
        for combination, average_precision in zip(combinations, Parallel(-1)(tasks), strict=True)
    }
    table = [
        [model, *(cells.get((model, balance), "") for balance in BALANCE_METHODS)]
        for model in MODEL_SETTINGS
    ]
    document.publish_table(
        "methods.md",
        f"models-{options.stream}",
        ["model", *BALANCE_METHODS],
        table,
        write=options.write,
    )


if __name__ == "__main__":
    main()
