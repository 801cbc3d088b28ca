import base64
import csv
import json

import pytest

from skewline.errors import SkewlineError
from tests.datasets.support import format_lines, read_file
from tests.support.in_process_cli import invoke_cli

ROW = {"id": "p1", "at": 1773502200, "amount": 5}


def wrap_types(row):
    return {key: {"S" if type(value) is str else "N": str(value)} for key, value in row.items()}


def encode_base64(row):
    return base64.b64encode(json.dumps(row, separators=",:").encode()).decode()


ENVELOPES = {
    "payload.{}": lambda row: {"schema": {"type": "struct"}, "payload": row},
    "after.{}": lambda row: {"op": "c", "before": None, "after": row},
    "payload.after.{}": lambda row: {
        "schema": None,
        "payload": {"op": "r", "before": row, "after": json.dumps(row, separators=",:")},
    },
    "data.{}": lambda row: {"specversion": "1.0", "id": "e1", "data": row},
    "{}": lambda row: {"specversion": "1.0", "id": "e1", "data_base64": encode_base64(row)},
    "NewImage.{}.N": lambda row: {"NewImage": wrap_types(row)},
    "notificationItems.0.NotificationRequestItem.{}": lambda row: {
        "live": "true",
        "notificationItems": [{"NotificationRequestItem": row}],
    },
}


@pytest.mark.parametrize("template", ENVELOPES)
@pytest.mark.parametrize("spelling", ["plain", "enveloped", "label beside the envelope"])
def test_names_resolve_and_only_the_label_is_removed(tmp_path, template, spelling):
    wrap, name_template = ENVELOPES[template], template if spelling == "enveloped" else "{}"
    event = wrap(ROW) | {"fraud": 1} if "beside" in spelling else wrap(ROW | {"fraud": 1})
    table = read_file(
        tmp_path / "in",
        format_lines([event]),
        name_template.format("fraud"),
        id=name_template.format("id").replace(".id.N", ".id.S"),
        time=name_template.format("at"),
    )
    assert (table.ids, table.labels, table.seconds) == (["p1"], [1], [ROW["at"]])
    assert table.events == [wrap(ROW)]


def test_envelope_field_can_be_the_id(tmp_path):
    content = format_lines([ENVELOPES["data.{}"](ROW) | {"fraud": 0}])
    assert read_file(tmp_path / "in", content, id="envelope.id").ids == ["e1"]
    with pytest.raises(SkewlineError, match="'amuont' for --id; did you mean amount"):
        read_file(tmp_path / "in", id="amuont")


def test_label_inside_a_json_string_field(tmp_path):
    content = format_lines([{"id": 1, "review": json.dumps({"fraud": True, "by": 2})}])
    table = read_file(tmp_path / "in", content, "review.fraud")
    assert (table.events, table.labels) == ([{"id": 1, "review": '{"by":2}'}], [1])


def test_label_is_removed_from_a_line_that_is_a_string_or_a_list(tmp_path):
    row = {"id": "p1", "fraud": 1}
    table = read_file(tmp_path / "in", format_lines([json.dumps(row), [row]]), id="id")
    assert table.events == ['{"id":"p1"}', [{"id": "p1"}]]
    assert (table.ids, table.labels) == (["p1", "p1"], [1, 1])


def test_replay_skips_rows_without_a_time_or_a_label_and_names_them(tmp_path):
    rows = [{"op": "t", "source": {"table": "payments"}}]
    for index in range(30):
        row = {"id": f"p{index}", "at": ROW["at"] - index, "n": index % 7, "fraud": index % 2}
        rows.append({"op": "c", "source": {"table": "payments"}, "after": json.dumps(row)})
    rows.append({"op": "c", "source": {"table": "users"}, "after": {"at": "?!", "fraud": "maybe"}})
    (tmp_path / "in").write_text(format_lines([*rows, {"total": 31}]))
    flags = ["replay", tmp_path / "in", "--label", "fraud", "--id", "id", "--time", "at"]
    flags += ["--ignore", "source.*", "--number", "n", "--scores", tmp_path / "scores.csv"]
    output = invoke_cli(*flags, "--where", "envelope.source.table=payments")
    assert "30, of which 15 are fraud" in output
    assert "2 rows: 1 by --where, 1 database changes other than inserts" in output
    assert "Skipped line 33 " in output
    scores = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert {row["row"] for row in scores if not row["id"]} == {"0", "31"}
    output = invoke_cli(*flags, "--where", "source.tabel=payments", expected_exit_code=1)
    assert "no field 'source.tabel' for --where; did you mean source.table" in output
