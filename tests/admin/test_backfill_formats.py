import json
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from skewline.aggregates.event_columns import EventColumns
from skewline.bus.memory import MemoryBus
from skewline.datasets.times import TimeColumn
from tests.admin.backfill_support import START_TIME, Deployment, Scorer

FLAGS = ("--time", "meta.created", "--amount", "amount", "--entity", "payer.card")
LONG_NUMBERS = [1234567890123456781, 1234567890123456782]


def assert_equal_to_live_events(path, cards):
    deployment = Deployment(path.parent)
    deployment.run_command("aggregates", "backfill", path, *FLAGS)
    scorer = Scorer(MemoryBus(), time="meta.created", entity=["payer.card"])
    expected = scorer.read_columns(
        [event for event in build_events(cards) if event["payer"]["card"]]
    )
    [block] = deployment.read_blocks()
    actual = EventColumns.from_block(block, scorer.store.tables.field_ids)
    for name in ("hashes", "times", "amounts"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))


def build_events(cards):
    return [
        {"meta": {"created": START_TIME + index}, "amount": 1234.5, "payer": {"card": card}}
        for index, card in enumerate(cards)
    ]


@pytest.mark.parametrize(
    ("cells", "cards"),
    [
        ([*map(str, LONG_NUMBERS), "NaN"], [*LONG_NUMBERS, None]),
        (["00123", "123", "1.5"], ["00123", 123, 1.5]),
        (["123.0", "", "7.0"], [123, None, 7.0]),
        (["1e5", "12e3", "+49", "(1)"], ["1e5", "12e3", "+49", "(1)"]),
        (['"1,234"', '"56,789"'], [1234, 56789]),
        (["1.234", "77", "1.000.234"], [1234, 77, 1000234]),
        (["100 200", "300 400"], ["100 200", "300 400"]),
        (["Ab", " ab ", "#N/A"], ["Ab", "ab", None]),
        ([*map(str, range(1, 40)), "x1"], [*range(1, 40), "x1"]),
    ],
)
def test_csv_gives_the_hashes_of_live_events(tmp_path, cells, cards):
    lines = [f'{START_TIME + index},"$1,234.50",{cell}' for index, cell in enumerate(cells)]
    lines = ["Payments", "Meta.Created,AMOUNT,Payer.Card", *lines]
    (tmp_path / "in").write_text("\n".join(lines))
    assert_equal_to_live_events(tmp_path / "in", cards)


@pytest.mark.parametrize("cards", [[*LONG_NUMBERS, None], ["00123", "123.0", "Ab"], [123.0, None]])
@pytest.mark.parametrize("file_format", ["jsonl", "parquet"])
def test_nested_files_give_the_hashes_of_live_events(tmp_path, cards, file_format):
    if file_format == "parquet":
        pl.DataFrame(build_events(cards)).write_parquet(tmp_path / "in")
    else:
        (tmp_path / "in").write_text("\n".join(map(json.dumps, build_events(cards))))
    assert_equal_to_live_events(tmp_path / "in", cards)


def test_parquet_decimals_are_exact_and_long_floats_are_refused(tmp_path):
    pl.DataFrame(build_events([Decimal("123.00")])).write_parquet(tmp_path / "in")
    assert_equal_to_live_events(tmp_path / "in", [123])
    pl.DataFrame(build_events(map(float, LONG_NUMBERS))).write_parquet(tmp_path / "in")
    arguments = ("aggregates", "backfill", tmp_path / "in", *FLAGS)
    assert "rounded" in Deployment(tmp_path).run_command(*arguments, expected_exit_code=1)


@pytest.mark.parametrize(
    ("chunks", "expected_seconds"),
    [
        ([["1970-01-02T00:00:00.5Z"], ["1970-01-02T01:00:00+01:00"]], [86_400.5, 86_400]),
        ([["02/01/1970"], ["13/01/1970"]], [86_400, 12 * 86_400]),
        ([[START_TIME, 1000 * START_TIME], [None]], [START_TIME, START_TIME, np.nan]),
    ],
)
def test_times_do_not_depend_on_chunk_boundaries(chunks, expected_seconds):
    column = TimeColumn()
    for cells in chunks:
        column.add_cells(pl.DataFrame({"time": cells}).cast(pl.String))
    np.testing.assert_array_equal(column.collect_seconds(), expected_seconds)
