import json
from dataclasses import replace

import numpy as np

from skewline.messages.topics import Topics
from skewline.scorer.scorer import Scorer
from skewline.settings.learning import LearningSettings
from skewline.step_output import StepOutput
from tests.support.pipeline import build_batch


def test_score_has_key_and_partition_of_its_event_after_invalid_event_is_removed():
    topics, output = Topics(), StepOutput()
    scorer = Scorer(LearningSettings(id="id"), topics, np.random.default_rng(0))
    batch = build_batch([{"id": "a"}, b"{", {"id": "c"}], keys=[b"k1", b"k2", b"k3"])
    scorer.step(replace(batch, partitions=[2, 0, 1]), 0, output, wait_for_model=False)
    [scores] = (records for records in output.records if records.topic == topics.scores)
    ids = [json.loads(value)["id"] for value in scores.values]
    assert list(zip(ids, scores.keys, scores.partitions, strict=True)) == [
        ("a", b"k1", 2),
        ("c", b"k3", 1),
    ]
    assert output.offsets == {2: 1, 0: 2, 1: 3}
