"""Runs a CLI command in the test's process, which saves the seconds that its imports take."""

from unittest import mock

from click.testing import CliRunner

from skewline.cli.main import root_group


def invoke_cli(*arguments, expected_exit_code=0):
    # The tuning is process-wide, and would change the memory use of later tests.
    with mock.patch("skewline.runtime.process_tuning.tune_process"):
        result = CliRunner().invoke(root_group, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == expected_exit_code, result.output
    return result.output
