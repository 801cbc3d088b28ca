from contextlib import nullcontext

import pytest
from click.testing import CliRunner

from skewline.bus.memory import MemoryBus
from skewline.cli.main import root_group


@pytest.fixture
def memory_bus():
    return MemoryBus()


@pytest.fixture
def run_command(memory_bus, monkeypatch):
    """Runs `labels`, `feed` or `tail` in this process, on `memory_bus`."""
    for module in ("labels", "feed", "tail"):
        monkeypatch.setattr(f"skewline.cli.{module}.open_bus", lambda _: nullcontext(memory_bus))

    def run(*arguments, expected_exit_code=0):
        result = CliRunner().invoke(
            root_group, [*map(str, arguments), "--brokers", "unused:9092"], catch_exceptions=False
        )
        assert result.exit_code == expected_exit_code, result.output
        return result.output

    return run
