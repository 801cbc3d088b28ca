"""The docs' `sh` and `python` blocks run as written, and their links resolve."""

import re
import subprocess
import sys

import pytest

from skewline.settings.commands import RunSettings
from skewline.settings.load import load_settings
from tests.generated import ROOT
from tests.support.documentation import TUTORIAL, extract_code_blocks, list_commands, open_shell

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def list_tutorial_setup_commands():
    """Return the commands up to `skewline run`. test_tutorial.py runs the whole page."""
    commands = list_commands(TUTORIAL)
    [run_command] = [command for command in commands if command.startswith("skewline run")]
    return commands[: commands.index(run_command) + 1]


def test_shell_examples_run_in_documented_order(broker, name, tmp_path, monkeypatch):
    substitutions = {
        "--events 60000": "--events 5000",
        "--seeds 2": "--seeds 1",
        "--report report.html": "--report report.html --seeds 1",
    }
    pages = sorted(PAGES, key=lambda page: page.name != "your-data.md")
    commands = [command for page in pages if page != TUTORIAL for command in list_commands(page)]
    assert len(commands) > 5
    with open_shell(broker, name, tmp_path, monkeypatch, substitutions) as run_command:
        for command in [*list_tutorial_setup_commands(), *commands]:
            run_command(command)
    assert "What a budget buys" in (tmp_path / "report.html").read_text()
    assert len((tmp_path / "labels.csv").read_text().splitlines()) == 5001


def test_python_examples_run():
    examples = extract_code_blocks(ROOT / "docs/methods.md", "python")
    output = subprocess.check_output([sys.executable, "-c", "\n".join(examples)], text=True)
    average_precision, accuracy, *layout_lines = output.splitlines()
    assert float(average_precision) > 0.3
    assert float(accuracy) > 0.9
    assert "count_1h(card)" in "".join(layout_lines)


def test_example_config_loads(tmp_path):
    [example] = extract_code_blocks(ROOT / "docs/configuration.md", "yaml")
    (tmp_path / "example.yaml").write_text(example)
    assert load_settings(RunSettings, {}, tmp_path / "example.yaml").alert_rate == 0.001


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    for target, anchor in re.findall(r"\]\(([^)#:]+)#?([^):]*)\)", page.read_text()):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / target).read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
