from tests.broker import describe_missing_tools
from tests.chaos import run_chaos
from tests.support.requirements import skip_if_missing


def test_delivery_guarantees_hold_under_each_fault_type(tmp_path):
    skip_if_missing(describe_missing_tools())
    violations, totals = run_chaos(tmp_path, ["kafka-python", "confluent"], fault_count=4, seed=1)
    assert violations == {}
    assert totals["events"] > 10_000
    assert totals["labels"] > 20
    assert totals["probes"] > 20
    assert totals["snapshots"] > 2
    assert totals["chargebacks"] > 100
