"""The peak memory of a call."""

import contextlib
import ctypes
import gc
import platform
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

POLL_SECONDS = 0.005


@contextlib.contextmanager
def watch_memory(anonymous: bool) -> Iterator[Callable[[], int]]:
    """Yield a function that gives the peak so far: the kernel's own mark on Linux, else polled."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        # Freed pages that the allocator kept would be reused unseen.
        ctypes.CDLL(None).malloc_trim(0)
    if sys.platform == "linux" and not anonymous:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
        before = _status_bytes("VmRSS")
        yield lambda: max(0, _status_bytes("VmHWM") - before)
        return

    before = peak = _polled_bytes()
    finished = threading.Event()

    def poll() -> None:
        nonlocal peak
        while not finished.wait(POLL_SECONDS):
            peak = max(peak, _polled_bytes())

    threading.Thread(target=poll, daemon=True).start()
    try:
        yield lambda: max(peak, _polled_bytes()) - before
    finally:
        finished.set()


def _polled_bytes() -> int:
    if sys.platform == "linux":
        return _status_bytes("RssAnon")
    import psutil

    return psutil.Process().memory_info().rss


def _status_bytes(field: str) -> int:
    return int(proc_field("self/status", field).split()[0]) * 1024


def proc_field(file: str, field: str) -> str:
    path = Path("/proc", file)
    for line in path.read_text().splitlines() if path.exists() else ():
        name, _, value = line.partition(":")
        if name.strip() == field:
            return value.strip()
    return ""
