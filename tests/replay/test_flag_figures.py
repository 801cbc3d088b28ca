from contextlib import closing

import numpy as np
import pytest
from matplotlib.figure import Figure

from skewline.replay import score_log as score_log_module
from skewline.replay.flag_figures import iter_flag_figures, iter_workload_figures
from skewline.replay.report import charts
from skewline.replay.result import ReplayResult
from skewline.replay.tier_outcomes import count_tier_outcomes
from skewline.replay.workload import count_workload
from skewline.settings.commands import ReplaySettings
from skewline.settings.values import DAY_SECONDS
from tests.replay.support import build_score_log

# The label (-1 is none), the amount, the decision, and the time in days.
ROWS = [
    (1, 100, "block", 0.0),
    (0, 900, None, 0.5),
    (1, "-$50.00", "review", 1.1),
    (0, 20, "review", 1.2),
    (1, None, "review", 1.3),
    (-1, 5000, "block", 1.4),
    (1, 850, None, 1.5),
    (0, 1, None, 2.0),
]


@pytest.fixture(autouse=True)
def _read_several_chunks(monkeypatch):
    monkeypatch.setattr(score_log_module, "_CHUNK_ROW_COUNT", 3)


def open_score_log(start_day=None):
    labels, amounts, decisions, days = zip(*ROWS, strict=True)
    times = None if start_day is None else (start_day + np.array(days)) * DAY_SECONDS
    scores = [0.5] * len(ROWS)
    return closing(
        build_score_log(labels, scores, amounts=amounts, decisions=decisions, times=times)
    )


def test_money_is_counted_once_per_tier_by_magnitude_on_labelled_rows():
    with open_score_log() as score_log:
        outcomes = count_tier_outcomes(score_log, 0, len(ROWS))
    assert outcomes.missing_amount_count == 1
    assert list(iter_flag_figures(outcomes)) == [
        ("Flagged", "4 events in the last 80%: 75% are fraud, which is 75% of the fraud"),
        ("  block", "1 event: 100% are fraud, which is 25% of the fraud"),
        ("  review", "3 events: 67% are fraud, which is 50% of the fraud"),
        ("Money caught", "150.00 of 1,000.00 in fraud (15%), with 20.00 in genuine events"),
        ("  block", "100.00 of 1,000.00 in fraud (10%), with 0.00 in genuine events"),
        ("  review", "50.00 of 1,000.00 in fraud (5%), with 20.00 in genuine events"),
        (
            "",
            "For comparison, the 4 largest amounts would catch 1,000.00 of 1,000.00 in fraud "
            "(100%), with 900.00 in genuine events",
        ),
    ]


def format_workload(start_day):
    with open_score_log(start_day) as score_log:
        workload = count_workload(score_log, 0, len(ROWS), queried_rows=[1, 2, 6])
    settings = ReplaySettings(label="fraud", time=None if start_day is None else "time")
    return dict(iter_workload_figures(ReplayResult(workload=workload), settings))


@pytest.mark.parametrize(("start_day", "day_name"), [(20_454, "2026-01-02 (UTC)"), (0, "day 2")])
def test_workload_counts_a_flagged_and_queried_event_once(start_day, day_name):
    assert format_workload(start_day) == {
        "Cases a day": "3.5 for reviewers: 2.5 flags and 1.0 other queries, over 2.0 days",
        "Busiest day": f"5 cases, on {day_name}",
    }


def test_workload_without_times_is_a_total():
    expected_text = "7 for reviewers: 5 flags and 2 other queries; --time gives them by day"
    assert format_workload(None) == {"Cases": expected_text}


def count_workload_on_days(days):
    labels, scores, times = [0] * len(days), [0.5] * len(days), np.array(days) * DAY_SECONDS
    with closing(build_score_log(labels, scores, times=times)) as score_log:
        return count_workload(score_log, 0, len(days), queried_rows=range(100))


@pytest.mark.parametrize(("early_days", "late_days"), [([], [47_000]), ([0], []), ([0], [20_060])])
def test_rows_with_wrong_dates_do_not_dilute_the_cases_a_day(early_days, late_days):
    workload = count_workload_on_days([*early_days, *np.linspace(20_000, 20_010, 300), *late_days])
    settings = ReplaySettings(label="fraud", time="time")
    text = dict(iter_workload_figures(ReplayResult(workload=workload), settings))["Cases a day"]
    assert text.startswith("10.0 for reviewers")
    assert "over 10.0 days, not counting" in text


def test_regular_long_gaps_count_as_days():
    assert count_workload_on_days(range(0, 3001, 10)).duration_days == 3000


@pytest.mark.parametrize(("early_days", "late_days"), [([], [47_000]), ([0], []), ([0], [47_000])])
def test_rows_with_wrong_dates_do_not_stretch_the_workload_chart(
    monkeypatch, early_days, late_days
):
    days = [*early_days, *np.linspace(20_000, 20_009.9, 300), *late_days]
    times = np.array(days) * DAY_SECONDS
    with closing(build_score_log([0] * len(days), [0.5] * len(days), times=times)) as score_log:
        workload = count_workload(score_log, 0, len(days), queried_rows=range(len(days)))
    panel = Figure().add_subplot()
    monkeypatch.setattr(charts, "_render_svg_data_uri", lambda draw_panel: draw_panel(panel))
    charts.plot_workload(workload)
    case_counts, edges, _ = panel.patches[0].get_data()
    assert edges.tolist() == list(range(11 + len(early_days) + len(late_days)))
    assert case_counts.sum() == len(days)
