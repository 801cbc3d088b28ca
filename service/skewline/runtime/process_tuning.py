"""Tunes the garbage collector, the GIL switch interval and the allocator for batch processing."""

import ctypes
import gc
import platform
import sys

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    # Batches allocate many short-lived objects and almost no reference cycles.
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
    # The scorer releases the GIL at each array operation, and must reacquire it quickly.
    sys.setswitchinterval(0.001)
    if platform.libc_ver()[0] == "glibc":
        # Otherwise fetch and batch buffers are released to the OS and page-fault on reallocation.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
