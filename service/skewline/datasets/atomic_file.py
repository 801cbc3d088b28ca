"""Writes an output file completely or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from skewline.errors import SkewlineError


def is_stream(path: Path) -> bool:
    """Return True for a pipe, a device or a file descriptor, which a rename cannot replace."""
    is_descriptor = path.match("/dev/std*") or path.match("/dev/fd/*") or path.match("/proc/*/fd/*")
    return is_descriptor or (path.exists() and not path.is_file())


@contextmanager
def open_atomically(path: Path) -> Iterator[TextIO]:
    """Write to a temporary file and rename it, so that a failure leaves `path` unchanged."""
    if is_stream(path):
        with path.open("w", newline="", encoding="utf-8") as file:
            yield file
        return
    target_path = path.resolve()
    if not target_path.parent.is_dir():
        raise SkewlineError(f"cannot write {path}: {path.parent} is not a directory; create it")
    temporary_path = target_path.with_name(f".skewline-{uuid.uuid4().hex[:8]}.partial")
    try:
        with temporary_path.open("x", newline="", encoding="utf-8") as file:
            if target_path.exists():
                shutil.copymode(target_path, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target_path)
    except OSError as error:
        if error.filename == str(temporary_path):
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)
