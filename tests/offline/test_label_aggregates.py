"""A model file carries the label aggregates, and no row sees a label from after its own time."""

import json
from contextlib import nullcontext
from unittest import mock

import numpy as np
import polars as pl
import pytest

import skewline
from skewline.admin.labels import send_labels
from skewline.admin.model_import import import_model
from skewline.bus.memory import MemoryBus
from skewline.messages.public import Label
from skewline.settings.aggregates import HashKeySettings
from skewline.settings.learning import LearningSettings
from tests.support.in_process_cli import invoke_cli
from tests.support.models import SETTINGS, START_TIME, build_record
from tests.support.pipeline import PipelineHarness

WINDOW_SIZE, WINDOW_SECONDS = 20, 2000
LABELS_BY_WINDOW = [
    [{"id": "e0", "label": True}, {"id": "e4", "label": False}],
    [{"id": "e21", "label": True}, {"id": "e30", "label": False}, {"id": "e33", "label": False}],
    [{"id": "e0", "label": True, "final": True}, {"id": "e42", "label": True}],
    [{"id": "e61", "label": False}, {"id": "e3", "label": True}],
    [],
]
REPLAY_FLAGS = "--label fraud --id id --time at --entity shop --window 250 --budget 20%"


class KeyedSettings(HashKeySettings, LearningSettings):
    @property
    def uses_archive(self):
        return True


def generate_events(event_count):
    return [
        {
            "id": f"e{index}",
            SETTINGS["time"]: START_TIME + index * WINDOW_SECONDS // WINDOW_SIZE,
            "amount": 10 + index % 7,
            "buyer": {"country": "FR"},
        }
        | {name: f"x{index % (3 + offset)}" for offset, name in enumerate(SETTINGS["entity"])}
        for index in range(event_count)
    ]


EVENTS = generate_events(WINDOW_SIZE * len(LABELS_BY_WINDOW))


def run_service(**settings):
    pipeline = PipelineHarness(settings_class=KeyedSettings, **SETTINGS | settings)
    import_model(pipeline.bus, "skewline", build_record(), START_TIME)
    pipeline.restart()
    for index, labels in enumerate(LABELS_BY_WINDOW):
        pipeline.now = START_TIME + (index + 1) * WINDOW_SECONDS - 1
        pipeline.score_events(EVENTS[index * WINDOW_SIZE :][:WINDOW_SIZE])
        pipeline.step_trainer(labels, fit=False)
    return pipeline


def run_models_command(bus, *arguments):
    with mock.patch("skewline.cli.models.open_bus", return_value=nullcontext(bus)):
        return invoke_cli("models", *arguments, "--brokers", "unused:9092")


def export_model_file(pipeline, directory, *flags):
    path = directory / "model.json"
    run_models_command(pipeline.bus, "export", pipeline.model.version, path, *flags)
    return path


def list_service_scores(pipeline):
    return pytest.approx([message["score"] for message in pipeline.read_messages("scores")], 1e-4)


def write_key_file(directory, text="0123456789abcdef"):
    (path := directory / f"{text}.key").write_text(text * 2)
    return path


def test_past_rows_get_the_scores_that_the_service_gave_them(tmp_path):
    path = export_model_file(pipeline := run_service(), tmp_path)
    assert skewline.load_model(path).score(EVENTS).tolist() == list_service_scores(pipeline)
    assert (pipeline.cases.fraud_count, pipeline.cases.waiting_label_count) == (4, 0)
    assert json.loads(path.read_text())["content"]["format"] == 2


def test_file_without_label_aggregates_keeps_the_first_format(tmp_path):
    path = export_model_file(pipeline := run_service(), tmp_path, "--no-label-aggregates")
    content = json.loads(path.read_text())["content"]
    assert (content.keys(), content["format"]) == ({"format", "model", "tiers", "where"}, 1)
    assert skewline.load_model(path).score(EVENTS).tolist() != list_service_scores(pipeline)


def test_row_does_not_see_its_own_label_if_its_clock_is_ahead(tmp_path):
    pipeline, event = run_service(), EVENTS[-1] | {"id": "ahead"}
    event[SETTINGS["time"]] += 3600
    later_event = event | {SETTINGS["time"]: event[SETTINGS["time"]] + 1}
    initial_model = skewline.load_model(export_model_file(pipeline, tmp_path))
    pipeline.step_trainer([{"id": "ahead", "label": True, "event": event}], fit=False)
    model = skewline.load_model(export_model_file(pipeline, tmp_path))
    assert model.score(event) == initial_model.score(event)
    assert model.score(later_event) != initial_model.score(later_event)


def test_export_omits_labels_whose_erasure_is_unread(tmp_path):
    pipeline = run_service()
    erasures = [Label(id=f"e{number}", label=None, forget=True) for number in (0, 3, 21, 42)]
    send_labels(pipeline.bus, "skewline", erasures)
    content = json.loads(export_model_file(pipeline, tmp_path).read_text())["content"]
    assert content["label_history"]["data"] == ""


def test_secret_key_is_required_and_verified(tmp_path):
    pipeline = run_service(entity_hash_key_file=(key_path := write_key_file(tmp_path)))
    path = export_model_file(pipeline, tmp_path)
    model = skewline.load_model(path, entity_hash_key_file=key_path)
    assert model.score(EVENTS).tolist() == list_service_scores(pipeline)
    assert skewline.load_model(path).card == model.card
    with pytest.raises(ValueError, match=r"a secret key.*entity_hash_key_file"):
        skewline.load_model(path).score(EVENTS)
    other_key_path = write_key_file(tmp_path, "fedcba9876543210")
    with pytest.raises(ValueError, match="another key"):
        skewline.load_model(path, entity_hash_key_file=other_key_path).score(EVENTS)


def test_import_needs_no_key_and_writes_no_label_aggregates(tmp_path):
    pipeline = run_service(entity_hash_key_file=write_key_file(tmp_path))
    path = export_model_file(pipeline, tmp_path)
    run_models_command(bus := MemoryBus(), "import", path)
    label_history = json.loads(path.read_text())["content"]["label_history"]
    assert list(bus.logs) == ["skewline.models"]
    values = b"".join(record.value for record in bus.logs["skewline.models"][0].records)
    assert label_history["data"][:64].encode() not in values


def write_breached_shops(directory, shop_format):
    """Only a shop's earlier frauds predict its next one."""
    rng = np.random.default_rng(0)
    shops = rng.integers(60, size=2000)
    columns = {
        "id": [f"e{index}" for index in range(len(shops))],
        "at": START_TIME + 60 * np.arange(len(shops)),
        "shop": [shop_format.format(shop) for shop in shops],
        "amount": rng.lognormal(3, 1, len(shops)).round(2),
        "fraud": shops < 6,
    }
    pl.DataFrame(columns).write_csv(path := directory / "rows.csv")
    return path


@pytest.mark.parametrize("has_secret_key", [False, True])
def test_saved_model_repeats_the_replay_and_leaks_no_label(tmp_path, has_secret_key):
    rows_path = write_breached_shops(tmp_path, "s{}@example.com" if has_secret_key else "s{}")
    key_flags = ("--entity-hash-key-file", write_key_file(tmp_path)) if has_secret_key else ()
    model_path, replayed_path, scored_path = (tmp_path / name for name in "abc")
    flags = [*REPLAY_FLAGS.split(), "--label-delay", 0, "--freeze-at", "75%", *key_flags]
    invoke_cli("replay", rows_path, *flags, "--scores", replayed_path, "--save-model", model_path)
    invoke_cli("score", rows_path, "--model-file", model_path, "--scores", scored_path, *key_flags)
    replayed, scored = (pl.read_csv(path)["score"] for path in (replayed_path, scored_path))
    assert scored[1500:].to_list() == pytest.approx(replayed[1500:].to_list(), abs=1e-4)

    # The first labels arrive after the first window.
    rows = pl.read_csv(rows_path)[:250]
    model = skewline.load_model(model_path, entity_hash_key_file=key_flags and key_flags[1])
    with pytest.warns(UserWarning, match="labels all arrived after the last row"):
        unknown_shop_scores = model.score(rows.with_columns(shop="new-" + pl.col("shop")))
    assert scored[:250].to_list() == pytest.approx(unknown_shop_scores.tolist(), abs=1e-5)


def test_replay_saves_no_reversible_hash_of_a_private_entity(tmp_path):
    rows_path, model_path = write_breached_shops(tmp_path, "s{}@example.com"), tmp_path / "model"
    flags = [*REPLAY_FLAGS.split(), "--save-model", model_path]
    assert "--entity-hash-key-file" in invoke_cli("replay", rows_path, *flags, expected_exit_code=1)
    assert not model_path.exists()
