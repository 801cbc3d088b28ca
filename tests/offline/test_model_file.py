"""What a model file holds, and the files that are refused."""

import base64
import hashlib
import json

import numpy as np
import pytest

import skewline
from skewline.errors import SkewlineError
from skewline.messages.label_history import CHANGE_DTYPE
from skewline.messages.layout import Field, Layout
from skewline.messages.model_file import MAX_MODEL_FILE_BYTES
from skewline.messages.models import Array
from skewline.model.model_export import export_model
from tests.support.models import build_record, generate_events, write_model_file


def rewrite_content(path, edit):
    """Apply `edit` to the file's content, and give it a valid checksum."""
    content = json.loads(path.read_text())["content"]
    edit(content)
    text = json.dumps(content)
    checksum = hashlib.sha256(text.encode()).hexdigest()
    path.write_text(f'{{"type":"skewline model","sha256":"{checksum}","content":{text}}}')


def test_file_omits_everything_that_comes_from_single_rows():
    rows = Array.pack(np.full((2, build_record().layout.width), 0.123))
    row_fields = dict.fromkeys(["landmarks", "false_negative_direction", "sampled_id_hashes"], rows)
    text = export_model(build_record(**row_fields, held_out={"margins": rows}))
    assert rows.data not in text
    assert text == export_model(build_record())


@pytest.mark.parametrize(
    ("attributes", "expected_error"),
    [
        ({"kind": "rbf"}, "support vectors are training rows"),
        ({"layout": Layout()}, "uses no field"),
        ({"layout": build_record().layout.model_copy(update={"sampled_count": 1})}, "reveal one"),
    ],
)
def test_model_that_could_reveal_a_row_is_not_exported(attributes, expected_error):
    with pytest.raises(SkewlineError, match=expected_error):
        export_model(build_record(**attributes))


def test_model_with_a_private_category_is_not_exported():
    field = Field(name="a", path=("a",), kind="category", category_frequencies={"a@b.example": 1})
    with pytest.raises(SkewlineError, match="private values"):
        export_model(build_record(layout=Layout(fields=(field,), sampled_count=100)))


@pytest.mark.parametrize(
    ("edit", "expected_error"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data.replace(b'"threshold":0.0', b'"threshold":9.0'), "sha256"),
        (lambda data: b"", "was not written by"),
        (lambda data: b"\x80\x04\x95pickle", "was not written by"),
        (lambda data: b'{"content":' + b"[" * 100_000, "was not written by"),
        (lambda data: data + b" " * MAX_MODEL_FILE_BYTES, "exceeds 128 MiB"),
    ],
)
def test_damaged_file_is_refused_with_its_cause(tmp_path, edit, expected_error):
    path = write_model_file(tmp_path)
    path.write_bytes(edit(path.read_bytes()))
    with pytest.raises(
        ValueError, match=f"model.json is not a usable model file.*{expected_error}"
    ):
        skewline.load_model(path)


def set_array(name, values):
    array = Array.pack(np.array(values, float)).model_dump()
    return lambda content: content["model"]["arrays"].update({name: array})


def encode_changes(*changes):
    return base64.b64encode(np.array(list(changes), CHANGE_DTYPE).tobytes()).decode()


def set_label_changes(data):
    return lambda content: content.update(format=2, label_history={"field_ids": [], "data": data})


def update_field(**values):
    return lambda content: content["model"]["layout"]["fields"][0].update(values)


@pytest.mark.parametrize(
    ("edit", "expected_error"),
    [
        (lambda content: content.update(format=3), "upgrade skewline"),
        (lambda content: content["model"].update(format=99, kind="new"), "upgrade skewline"),
        (lambda content: content.update(tiers=["a=200%"]), "settings are invalid"),
        (lambda content: content["model"].update(kind="rbf"), "support vectors"),
        (lambda content: content["model"].update(created_at=1e300), "out of range"),
        (lambda content: content["model"]["settings"].pop("entity"), "do not define"),
        (lambda content: content["model"]["arrays"]["gain"].update(shape=[10**9]), "64 MiB"),
        (lambda content: content["model"]["sample_margins"].update(data="AAAA"), "not decode"),
        (set_array("gain", [1, 2]), "do not match"),
        (set_array("gain", [np.nan]), "NaN"),
        (set_label_changes("AAAA"), "label_history"),
        (set_label_changes(encode_changes((3, np.nan, 1))), "out of range"),
        (set_label_changes(encode_changes((3, 9, 1), (3, 8, 1))), "not ordered"),
        (update_field(path=["a"] * 2000), "levels deep"),
        (update_field(spread=1e-300), "scaling"),
        (update_field(values={str(number): 0 for number in range(5000)}), "columns"),
    ],
)
def test_invalid_content_with_a_valid_checksum_is_refused(tmp_path, edit, expected_error):
    rewrite_content(path := write_model_file(tmp_path), edit)
    with pytest.raises(ValueError, match=expected_error):
        skewline.load_model(path)


def test_names_in_a_file_stay_text(tmp_path):
    name = "a); raise SystemExit(1) #"
    edit = update_field(name=f"\x1b[2J{name}", path=[name])
    rewrite_content(path := write_model_file(tmp_path), edit)
    model, [event] = skewline.load_model(path), generate_events(1)
    event["device"] = 1
    assert model.score(event | {name: 900}) > model.score(event | {name: 1})
    assert name in model.card
    assert "\x1b" not in model.card
