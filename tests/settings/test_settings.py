import pytest

from skewline.cli.main import COMMANDS
from skewline.errors import SkewlineError
from skewline.settings.commands import ReplaySettings, RunSettings
from skewline.settings.load import load_settings
from tests.support.processes import run_cli

REQUIRED_FLAGS = {"brokers": "localhost:9092", "events": "payments"}


def test_flags_override_environment_and_environment_overrides_config_file(tmp_path, monkeypatch):
    config_path = tmp_path / "skewline.yaml"
    config_path.write_text(
        "brokers: [a:1, b:2]\nevents: file\nbudget: 1%\nname: file\nMax-Open: 7\nlabel: y\n"
    )
    monkeypatch.setenv("SKEWLINE_EVENTS", "environment")
    monkeypatch.setenv("SKEWLINE_BUDGET", "200/h")
    monkeypatch.setenv("SKEWLINE_IGNORE", "a, b.c")
    monkeypatch.setenv("SKEWLINE_FROM", "2h")
    settings = load_settings(RunSettings, {"events": "flag"}, config_path)
    assert (settings.events, settings.name, settings.max_open) == ("flag", "file", 7)
    assert (settings.brokers, settings.ignore) == (("a:1", "b:2"), ("a", "b.c"))
    assert settings.budget.compute_tokens(event_count=5, elapsed_seconds=1800) == pytest.approx(100)
    assert settings.from_.resolve_timestamp(10_000) == 2800


def test_toml_config_file_loads(tmp_path):
    config_path = tmp_path / "skewline.toml"
    config_path.write_text(
        'from = 2027-01-01T00:00:00Z\nmodel = "SVM"\n[client_option]\n"linger.ms" = 3\n'
    )
    settings = load_settings(RunSettings, REQUIRED_FLAGS, config_path)
    assert (settings.from_.resolve_timestamp(2e9), settings.model) == (1798761600, "svm")
    assert settings.client_option["linger.ms"].get_secret_value() == "3"


def test_kubernetes_service_port_variable_is_ignored(monkeypatch):
    monkeypatch.setenv("SKEWLINE_PORT", "tcp://cluster-address:8080")
    assert load_settings(RunSettings, REQUIRED_FLAGS).port == 8080


@pytest.mark.parametrize(
    ("flags", "expected_error"),
    [
        ({"budget": "0.2"}, r"--budget 0.2: expected a percentage of events such as 0.2%"),
        ({"budget": "0/h"}, "a rate such as 200/h"),
        ({"budget": "120%"}, "up to 100%"),
        ({"brokers": "localhost"}, "HOST:PORT"),
        ({"events": "a b"}, "letters, digits"),
        ({"model": "forest"}, "'elm', 'svm' or 'isvm'"),
        ({"from_": "yesterday"}, "--from yesterday: expected a duration"),
        ({"id": "Email", "redact": ("email",)}, "cannot be redacted"),
        ({"id": "customer.email", "redact": ("customer",)}, "cannot be redacted"),
        ({"sasl_username": "me"}, "SASL authentication requires"),
    ],
)
def test_invalid_value_error_names_setting_and_expected_format(flags, expected_error):
    with pytest.raises(SkewlineError, match=expected_error):
        load_settings(RunSettings, REQUIRED_FLAGS | flags)


@pytest.mark.parametrize(
    ("config_text", "expected_error"),
    [
        ("bugdet: 1%", "did you mean budget"),
        ("budget: 3", "budget 3 in .*c.yaml"),
        ("a: [", "not valid YAML"),
        ("- a", "key: value"),
    ],
)
def test_invalid_config_file_error_names_cause(tmp_path, config_text, expected_error):
    (tmp_path / "c.yaml").write_text(config_text)
    with pytest.raises(SkewlineError, match=expected_error):
        load_settings(RunSettings, REQUIRED_FLAGS, tmp_path / "c.yaml")


def test_replay_with_rate_budget_requires_time_column():
    with pytest.raises(SkewlineError, match="--time"):
        load_settings(ReplaySettings, {"label": "y", "budget": "200/h"})


def test_sasl_defaults_to_tls_and_repr_omits_password(tmp_path):
    (tmp_path / "password").write_text("hunter2\n")
    sasl_flags = REQUIRED_FLAGS | {"sasl_mechanism": "PLAIN", "sasl_username": "me"}
    settings = load_settings(
        RunSettings, sasl_flags | {"sasl_password_file": tmp_path / "password"}
    )
    assert (settings.get_password(), settings.security_protocol) == ("hunter2", "SASL_SSL")
    assert "hunter2" not in repr(
        load_settings(RunSettings, sasl_flags | {"sasl_password": "hunter2"})
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    assert f"Usage: skewline {command}" in run_cli(command, "--help")


def test_missing_setting_prints_error_without_traceback():
    assert run_cli("run", "--events", "payments", expected_exit_code=1).startswith(
        "Error: --brokers is required"
    )


@pytest.mark.parametrize("config_text", ["redact: a\nredact: b\n", "max-open: 1\nmax_open: 2\n"])
def test_duplicate_config_key_is_rejected(tmp_path, config_text):
    (tmp_path / "duplicate.yaml").write_text(config_text)
    with pytest.raises(SkewlineError, match=r"sets (redact|max-open) twice"):
        load_settings(RunSettings, {"brokers": "k:1", "events": "e"}, tmp_path / "duplicate.yaml")
