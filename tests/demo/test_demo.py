import re

from tests.support.processes import run_cli


def test_demo_learns_to_detect_fraud_from_cold_start():
    output = run_cli("demo", "--events", 45_000, timeout=120)
    assert re.search(r"Review page: http://127.0.0.1:\d+", output)
    assert re.search(r"Events scored +45,000", output)
    assert 100 < int(re.search(r"Labels spent +(\d+)", output)[1]) <= 225
    assert float(re.search(r"Average precision +([\d.]+)", output)[1]) > 0.25
    assert int(re.search(r"Chargebacks +(\d+) joined", output)[1]) > 50


def test_demo_runs_on_kafka(broker):
    output = run_cli("demo", "--events", 8000, "--brokers", broker.address, timeout=120)
    assert re.search(r"Events scored +8,000", output)
    assert 0 < int(re.search(r"Labels spent +(\d+)", output)[1]) <= 40
