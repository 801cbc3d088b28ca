"""Runs the skewline CLI and other servers as subprocesses."""

import signal
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.broker import find_free_port

CLI_COMMAND = [sys.executable, "-m", "skewline"]


def run_cli(*arguments, expected_exit_code=0, **options):
    completed_process = subprocess.run(
        [*CLI_COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert completed_process.returncode == expected_exit_code, (
        completed_process.stdout + completed_process.stderr
    )
    assert "Traceback" not in completed_process.stderr
    return completed_process.stdout + completed_process.stderr


def http_get(url):
    try:
        with urllib.request.urlopen(url, timeout=10) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


@contextmanager
def run_in_background(command, directory, **options):
    """Run `command` in `directory`, and append its output to `<executable name>.log` there."""
    with (directory / f"{Path(command[0]).name}.log").open("a") as log_file:
        process = subprocess.Popen(
            command, cwd=directory, stdout=log_file, stderr=log_file, **options
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class ServiceProcess:
    """A `skewline run` subprocess."""

    def __init__(self, log_path, *arguments):
        self.port, self._log_path = find_free_port(), log_path
        arguments = ["run", *map(str, arguments), "--port", str(self.port), "--log-format", "plain"]
        with log_path.open("a") as log_file:
            self.process = subprocess.Popen(
                [*CLI_COMMAND, *arguments], stdout=log_file, stderr=log_file
            )

    @property
    def log(self):
        return self._log_path.read_text()

    def get_status(self, path):
        return http_get(f"http://127.0.0.1:{self.port}{path}")[0]

    def is_ready(self):
        assert self.process.poll() is None, self.log
        return self.get_status("/readyz") == 200

    def get_metric(self, metric_name, **labels):
        """Return the sum of the samples of `skewline_<metric_name>` that have all of `labels`."""
        families = text_string_to_metric_families(
            http_get(f"http://127.0.0.1:{self.port}/metrics")[1]
        )
        samples = [
            sample
            for family in families
            for sample in family.samples
            if sample.name == f"skewline_{metric_name}"
        ]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(10) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
