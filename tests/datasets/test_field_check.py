import json

import pytest

from skewline.datasets.columns import ColumnSelection
from skewline.datasets.field_check import require_field_names
from skewline.datasets.table import Table
from skewline.errors import SkewlineError
from skewline.replay.file_replay import replay_file
from skewline.settings.commands import ReplaySettings

LATE_EVENT = {"rare": None, "items": [{"email": "x"}], "after": json.dumps({"phone": 1})}


@pytest.fixture
def path(tmp_path):
    lines = '{"amount": 1, "fraud": 0}\n' * 5001 + json.dumps(LATE_EVENT)
    (tmp_path / "in.jsonl").write_text(lines)
    return tmp_path / "in.jsonl"


def test_late_nested_and_wildcard_names_match(path):
    table = Table(path, ColumnSelection("fraud"))
    names = {"ignore": ["Rare", "am*", "fraud", "items.length()"], "redact": ["email", "phone"]}
    with require_field_names(table.open_chunks(), names, table.column_names) as chunks:
        assert [row for chunk in chunks for row in chunk.row_numbers] == list(range(5002))


@pytest.mark.parametrize("option", ["ignore", "redact", "number", "category", "id", "time"])
def test_replay_rejects_unknown_name_before_scoring(path, option):
    settings = ReplaySettings(label="fraud", **{option: "amuont"})
    with pytest.raises(SkewlineError, match=f"'amuont' for --{option}; did you mean amount"):
        replay_file(path, settings, lambda *_: pytest.fail("the replay started"))
