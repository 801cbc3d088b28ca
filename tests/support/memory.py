"""Checks the peak of Python allocations in a block."""

import tracemalloc
from contextlib import contextmanager


@contextmanager
def assert_peak_memory_below(max_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < max_bytes
    finally:
        tracemalloc.stop()
