"""What each role needs of the entity settings, and what it reports of missing values."""

import pytest

from skewline import metrics
from skewline.errors import SkewlineError
from skewline.settings.commands import RunSettings
from skewline.settings.load import load_settings
from tests.support.pipeline import PipelineHarness


@pytest.mark.parametrize("has_key_path", [False, True])
def test_only_the_review_role_starts_without_the_hash_key(tmp_path, has_key_path):
    flags = {"brokers": "unused:1", "events": "e", "entity": "email", "redact": "email"}
    flags |= {"entity_hash_key_file": tmp_path / "absent.key"} if has_key_path else {}
    assert load_settings(RunSettings, flags | {"role": "Review"}).entity == ("email",)
    for role in ("scorer", "trainer", "all"):
        with pytest.raises(SkewlineError, match="entity-hash-key-file"):
            load_settings(RunSettings, flags | {"role": role})


def test_missing_entity_is_not_counted_in_the_metric_of_the_alert():
    pipeline = PipelineHarness(entity=["device"], amount="total").run_windows(2, answer=False)
    assert pipeline.get_counter(metrics.AGGREGATE_VALUES_MISSING, "total") == 2000
    assert pipeline.get_counter(metrics.AGGREGATE_VALUES_MISSING, "device") == 0
    assert pipeline.get_counter(metrics.ENTITY_VALUES_MISSING, "device") == 2000
