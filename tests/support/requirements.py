import os
import shutil

import pytest


def skip_if_missing(reason):
    """Skip the test if `reason` is set. With CI=true, fail it instead."""
    if reason:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def require_executable(executable_name):
    skip_if_missing(None if shutil.which(executable_name) else f"{executable_name} is not on PATH")
    return shutil.which(executable_name)
