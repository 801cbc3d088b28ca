"""An id field that holds card numbers is refused before any of them is published."""

import itertools
import random

import pytest

from tests.support.pipeline import PipelineHarness


def generate_card_numbers(count):
    for index in range(count):
        digits = f"411111{index * 7919:09d}"
        checksum = sum(
            sum(divmod(int(digit) * factor, 10))
            for digit, factor in zip(digits, itertools.cycle([2, 1]))
        )
        yield f"{digits}{-checksum % 10}"


@pytest.mark.parametrize("initial_window_count", [0, 2])
@pytest.mark.parametrize("batch_size", [1, 23, 500])
def test_card_number_ids_are_refused_before_publication(initial_window_count, batch_size):
    pipeline = PipelineHarness(budget="200/h").run_windows(initial_window_count)
    card_events = [{"id": number, "a": 1.5} for number in generate_card_numbers(300)]
    events = [*pipeline.generate_payments(22), *card_events]
    for batch in itertools.batched(events, batch_size, strict=False):
        output = pipeline.score_events(list(batch))
        assert not any(b"411111" in value for record in output.records for value in record.values)
        if pipeline.scorer.fatal_error:
            break
    assert (output.records, output.offsets) == ([], {})
    assert "--id id holds card numbers" in pipeline.scorer.fatal_error
    assert "411111" not in pipeline.scorer.fatal_error


@pytest.mark.parametrize("batch_size", [1, 200])
def test_long_numeric_ids_are_scored(batch_size):
    pipeline, rng = PipelineHarness(budget="200/h").run_windows(1), random.Random(0)
    ids = [*generate_card_numbers(1), *(rng.randrange(4 * 10**15, 5 * 10**15) for _ in range(599))]
    for batch in itertools.batched(ids, batch_size, strict=False):
        pipeline.score_events([{"id": event_id, "a": 1.5} for event_id in batch])
    assert pipeline.scorer.fatal_error is None
    assert [score["id"] for score in pipeline.read_messages("scores", 1000)] == list(map(str, ids))
