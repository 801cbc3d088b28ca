"""Extracts the docs' code blocks, and runs their shell commands against a test broker."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.broker import find_free_port
from tests.generated import ROOT
from tests.support.in_process_cli import invoke_cli
from tests.support.processes import run_in_background
from tests.support.requirements import require_executable
from tests.support.topics import wait_until

TUTORIAL = ROOT / "docs/tutorial.md"
FIRST_MODEL_LOG_LINE = "Scoring with model 0 (exploring)."
"""The tutorial tells its reader to wait for this line."""
SHELL_OPERATORS = set("|&;<>$`*")


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def list_commands(page):
    """Return the lines of the `sh` blocks of `page`, with backslash continuations joined."""
    return [
        line
        for block in extract_code_blocks(page, "sh")
        for line in re.sub(r"\\\n\s*", "", block).splitlines()
    ]


@contextmanager
def open_shell(broker, name, directory, monkeypatch, substitutions):
    """Yield a function that runs a command in `directory` and returns its output.

    `skewline run` stays in the background until the context exits.
    """
    require_executable("curl")
    review_port = find_free_port()
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "SKEWLINE_NAME": name,
        "SKEWLINE_PORT": str(find_free_port()),
        "SKEWLINE_REVIEW_PORT": str(review_port),
        "SKEWLINE_LINGER": "1s",
        # Worker processes would spend longer on their imports than on the experiments.
        "LOKY_MAX_CPU_COUNT": "1",
    }
    for variable_name, value in environment.items():
        monkeypatch.setenv(variable_name, value)
    monkeypatch.chdir(directory)
    substitutions = substitutions | {
        "localhost:9092": broker.address,
        "localhost:8081": f"localhost:{review_port}",
        # The broker is shared with other tests.
        "--events payments": f"--events {name}-payments",
    }

    def run_command(command):
        for original, replacement in substitutions.items():
            command = command.replace(original, replacement)
        if command.startswith("skewline run"):
            exit_stack.enter_context(run_in_background(shlex.split(command), directory))
            log_path = directory / "skewline.log"
            wait_until(lambda: FIRST_MODEL_LOG_LINE in log_path.read_text(), 60)
            return log_path.read_text()
        if command.startswith("skewline") and not SHELL_OPERATORS & set(command):
            return invoke_cli(*shlex.split(command, comments=True)[1:])
        return subprocess.check_output(command, shell=True, text=True)

    with ExitStack() as exit_stack:
        yield run_command
