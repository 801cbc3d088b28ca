"""What a replay with aggregates may and may not depend on."""

import csv

import numpy as np
import pytest

from skewline import metrics
from skewline.errors import SkewlineError
from skewline.replay.file_replay import replay_file
from skewline.settings.commands import ReplaySettings
from tests.aggregates.reference import DAY

ROW_COUNT = 9000


def generate_rows(seed=0):
    """A fraud is an ordinary amount on a card that usually spends far less."""
    rng = np.random.default_rng(seed)
    cards, is_fraud = rng.integers(150, size=ROW_COUNT), rng.random(ROW_COUNT) < 0.03
    amounts = rng.lognormal(cards / 20 + 2 * is_fraud, 0.25).round(2)
    times = 1_700_000_000 + np.arange(ROW_COUNT) * 6 * DAY // ROW_COUNT
    shops = rng.integers(40, size=ROW_COUNT)
    columns = zip(times, cards, shops, amounts, is_fraud, strict=True)
    return [
        [time, f"c{card}", f"s{shop}", amount, fraud] for time, card, shop, amount, fraud in columns
    ]


def run_replay(directory, rows, **settings):
    """Return the result, each row's score, and the queried rows."""
    path, scores, queries = (directory / f"{name}.csv" for name in ("rows", "scores", "queries"))
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["time", "card", "shop", "amount", "fraud"], *rows])
    defaults = {"label": "fraud", "time": "time", "amount": "amount", "entity": "card,shop"}
    defaults |= {"budget": "2%", "label_delay": "0", "scores": scores, "queries": queries}
    result = replay_file(path, ReplaySettings(**defaults | settings), lambda *_: None)
    score_rows, query_rows = (
        list(csv.reader(p.read_text().splitlines()))[1:] for p in (scores, queries)
    )
    return result, [row[2] for row in score_rows], {int(row[0]) for row in query_rows}


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return run_replay(tmp_path_factory.mktemp("baseline"), generate_rows())


def test_aggregates_reveal_fraud_that_the_fields_do_not(baseline, tmp_path):
    raw_result, _, _ = run_replay(tmp_path, generate_rows(), entity=())
    assert baseline[0].live_quality.average_precision > 0.7
    assert raw_result.live_quality.average_precision < 0.4
    assert not baseline[0].metrics.counters[metrics.DRIFT, "scores"]


def test_later_events_and_unrequested_labels_move_no_score(baseline, tmp_path):
    _, scores, queried_rows = baseline
    rows, first_changed_row = generate_rows(), 6100
    for index, row in enumerate(rows):
        row[4] = row[4] if index in queried_rows else not row[4]
    rows[first_changed_row:] = generate_rows(seed=1)[first_changed_row:]
    _, changed_scores, _ = run_replay(tmp_path, rows)
    assert changed_scores[:first_changed_row] == scores[:first_changed_row]
    assert changed_scores[first_changed_row:] != scores[first_changed_row:]


def test_entity_that_the_file_lacks_is_refused(tmp_path):
    with pytest.raises(SkewlineError, match="no field 'crad' for --entity"):
        run_replay(tmp_path, generate_rows()[:50], entity="crad")
