"""The summary and the report of whole replays."""

import re
from unittest import mock

import numpy as np
import polars as pl
import pytest
from joblib import parallel_config
from sklearn.metrics import average_precision_score

from skewline.model.model_export import load_exported_model
from skewline.replay import comparisons
from skewline.replay.result import CurvePoint, RunSummary
from tests.replay.support import build_measurement
from tests.support.in_process_cli import invoke_cli

ROW_COUNT = 1500
OPTIONS = ["--label", "fraud", "--budget", "10%", "--window", 500, "--label-delay", 0]


@pytest.fixture(scope="module")
def table():
    """Fraud is rarer in the first fifth, which the measurements exclude."""
    rng, rows = np.random.default_rng(0), np.arange(ROW_COUNT)
    is_fraud = rng.random(ROW_COUNT) < np.where(rows < ROW_COUNT // 5, 0.08, 0.2)
    return pl.DataFrame(
        {
            "at": 1_770_000_000 + 400 * rows,
            "<b>risk": rng.normal(3.0 * is_fraud).round(2),
            "amount": rng.lognormal(3 + 0.3 * is_fraud).round(2),
            "fraud": is_fraud.astype(int),
        }
    )


def run_replay(directory, table, *options):
    """Return the summary, and the settings of each replay for comparison."""
    table.write_csv(directory / "in.csv")
    with (
        parallel_config("sequential"),
        mock.patch.object(comparisons, "replay_table", wraps=comparisons.replay_table) as spy,
    ):
        summary = invoke_cli("replay", directory / "in.csv", *OPTIONS, *options)
    return summary, [call.args[1] for call in spy.call_args_list]


def test_report_agrees_with_the_scores_and_queries_files(tmp_path, table):
    options = ["--time", "at", "--amount", "amount", "--seeds", 1]
    options += ["--tier", "block=3%", "--tier", "review=10%", "--queue-tier", "review"]
    for name in ("scores", "queries", "report", "save-model"):
        options += [f"--{name}", tmp_path / name]
    summary, run_settings = run_replay(tmp_path, table, *options)
    page = (tmp_path / "report").read_text()
    rows = table.hstack(pl.read_csv(tmp_path / "scores", infer_schema_length=None))
    queries, measured_rows = pl.read_csv(tmp_path / "queries"), rows[ROW_COUNT // 5 :]
    assert len(run_settings) == 3

    labels = measured_rows["fraud"]
    ratio = average_precision_score(labels, measured_rows["score"]) / labels.mean()
    expected_texts = [f"{ratio:.1f} times that of guessing", "so 1 is perfect", "spent at random"]
    expected_texts.append(f"{average_precision_score(labels, measured_rows['amount']):.3f}")
    assert rows["flagged"].equals(rows["decision"].is_not_null())
    for tier_name in ("block", "review"):
        caught_amount = measured_rows.filter(decision=tier_name, fraud=1)["amount"].sum()
        assert caught_amount > 0
        expected_texts.append(f"{caught_amount:,.2f}")
    cases = rows.filter(pl.col("flagged") | pl.col("row").is_in(queries["row"].to_list()))
    expected_texts.append(f"{(cases['at'] // 86_400).unique_counts().max()} cases, on 2026-02-")
    queued_count = (queries["reason"] == "flagged").sum()
    assert queued_count > 0
    expected_texts.append(f"{queued_count} queries beyond the budget")
    expected_texts.append(f"With {len(queries) - queued_count} labels and {queued_count} queued")
    assert [text for text in expected_texts if text not in summary or text not in page] == []
    saved_settings = load_exported_model((tmp_path / "save-model").read_bytes()).settings
    assert list(map(str, saved_settings.tiers)) == ["block=3%", "review=10%"]
    assert "&lt;b&gt;risk" in page
    assert "<b>" not in page


def test_summary_and_report_compare_each_variant_on_three_seeds(tmp_path, table):
    def summarize_run(path, settings):
        """The average precision encodes the settings."""
        value = settings.budget.per_event + settings.seed / 1000
        value += 0.3 * (settings.strategy == "random") + 0.4 * (settings.chargebacks is None)
        curve = [CurvePoint(row, value, 0.2) for row in range(table["fraud"].sum() // 40)]
        return RunSummary(100, 10, build_measurement(value), True, curve, 1.0)

    options = ["--seed", 7, "--chargebacks", "1%", "--chargeback-delay", 100]
    with mock.patch.object(comparisons, "_run_replay", summarize_run):
        summary, _ = run_replay(tmp_path, table, *options, "--report", tmp_path / "report")
    assert "over rows and seeds; 3 seeds gave 0.108 to " in summary
    page = (tmp_path / "report").read_text()
    for heading, expected_mean in [
        ("2.5%", "0.033"),
        ("20%", "0.208"),
        ("Random queries", "0.408"),
        ("Without them", "0.508"),
    ]:
        assert re.search(f"{heading} +(average precision )?{expected_mean} ", summary)
        assert expected_mean in page


def test_plain_replay_of_shuffled_labels_runs_once_and_says_nothing_was_learned(tmp_path, table):
    shuffled_table = table.with_columns(pl.col("fraud").shuffle(0))
    summary, run_settings = run_replay(tmp_path, shuffled_table, "--amount", "amount")
    assert run_settings == []
    assert re.search(r"Conclusion +Nothing was learned", summary)
    assert "for this seed only" in summary
    assert not re.search("times that|is better", summary)


def test_report_of_a_file_without_fraud_measures_nothing(tmp_path, table):
    genuine_table = table[:300].with_columns(fraud=0)
    _, run_settings = run_replay(tmp_path, genuine_table, "--report", tmp_path / "report")
    assert run_settings == []
    assert "Nothing can be measured" in (tmp_path / "report").read_text()


def test_random_strategy_queries_frauds_at_their_base_rate(tmp_path, table):
    run_replay(tmp_path, table, "--strategy", "random", "--queries", tmp_path / "queries")
    queries = pl.read_csv(tmp_path / "queries")
    assert queries["reason"].to_list() == ["random"] * 150
    fraud_rate = table["fraud"].gather(queries["row"]).mean()
    assert fraud_rate == pytest.approx(table["fraud"].mean(), abs=0.08)
