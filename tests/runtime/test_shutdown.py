import os
import signal
import sys
from pathlib import Path

import pytest

from skewline.bus.provision import ensure_topic
from tests.support.processes import ServiceProcess
from tests.support.topics import wait_until


@pytest.mark.skipif(sys.platform != "linux", reason="requires Linux thread ids from /proc")
def test_sigterm_delivered_to_non_main_thread_stops_service(tmp_path, broker, kafka, client, name):
    ensure_topic(kafka, name, 1, {})
    options = ["--brokers", broker.address, "--client", client, "--events", name, "--name", name]
    with ServiceProcess(tmp_path / "log", *options, "--role", "scorer") as service:
        wait_until(service.is_ready)
        pid = service.process.pid
        # Select the oldest non-main thread that does not block SIGTERM.
        task_directories = sorted(
            Path(f"/proc/{pid}/task").iterdir(), key=lambda path: int(path.name)
        )
        thread_id = next(
            int(task_directory.name)
            for task_directory in task_directories
            if task_directory.name != str(pid) and is_sigterm_unblocked(task_directory)
        )
        os.kill(thread_id, signal.SIGTERM)
        assert service.process.wait(10) == 0
        assert service.log.endswith("Stopped.\n")


def is_sigterm_unblocked(task_directory):
    blocked_signal_mask = int(
        (task_directory / "status").read_text().split("SigBlk:")[1].split()[0], 16
    )
    return not blocked_signal_mask >> (signal.SIGTERM - 1) & 1
