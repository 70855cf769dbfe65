"""Runs tasks on threads that end with the call, so that a later fork finds none."""

import mmap
import os
import threading
from _thread import LockType
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from fastforest._kernels.base.arrays import WORKER, Cancel

Item = TypeVar("Item")
Result = TypeVar("Result")

THREAD_BYTES = 1 << 24
"""Tried before each start, as `Thread.start` hangs if the new thread's first allocation fails."""


@cache
def _core_quota() -> int:
    """Slow to find, because a container's quota is read from files."""
    from joblib import cpu_count

    return int(cpu_count())


def count_threads(n_jobs: int | None) -> int:
    """Resolves `n_jobs`. None is every core, unless OMP_NUM_THREADS asks for fewer."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = _core_quota()
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    if n_jobs is not None:
        return max(1, cores + 1 + int(n_jobs))
    cap = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(cap)) if cap.isdecimal() and int(cap) > 0 else cores


def spans(count: int, size: int) -> list[tuple[int, int]]:
    """Consecutive (start, stop) pairs of at most `size` that cover `count`."""
    return [(start, min(count, start + size)) for start in range(0, count, size)]


def even_spans(count: int, most: int, n_threads: int) -> list[tuple[int, int]]:
    """Spans of at most `most`, of about one size, in a number that the threads share evenly."""
    n_spans = -(-count // (max(most, 1) * n_threads)) * n_threads
    return spans(count, -(-count // n_spans)) if count else []


def map_on_threads(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    n_threads: int,
    cancel: Cancel | None = None,
) -> list[Result]:
    """The task's results in the order of the items. The first error stops the rest.

    The calling thread is one of the workers, so tasks must be short or call the kernels'
    `check_interrupt`. With a `cancel` for them to poll, it only waits, hears Ctrl-C and sets that.
    """
    n_threads = min(n_threads, len(items))
    if n_threads <= 1 and cancel is None:
        return [task(item) for item in items]
    results: list[Any] = [None] * len(items)
    pending, turn = iter(range(len(items))), threading.Lock()
    stop = cancel or Cancel()
    errors: list[BaseException] = []

    def work() -> None:
        try:
            while not stop.is_set():
                with turn:
                    index = next(pending, None)
                if index is None:
                    return
                results[index] = task(items[index])
        except BaseException as error:
            errors.append(error)
            stop.set()

    threads = []
    try:
        for _ in range(n_threads - (cancel is None)):
            threads.append(_start(work, stop))
        if cancel is None:
            work()
        for _, running in threads:
            # Not `join`: when Ctrl-C ends that, Python takes the thread for finished.
            while not running.acquire(timeout=0.1):  # an endless wait ignores Ctrl-C on Windows
                pass
    except BaseException:
        stop.set()
        raise
    finally:
        for thread, _ in threads:
            thread.join()
    if errors:
        raise errors[0]
    return results


def _start(work: Callable[[], None], cancel: Cancel) -> tuple[threading.Thread, LockType]:
    """A started thread, and a lock that is held until its work is done."""
    running = threading.Lock()
    running.acquire()

    def run() -> None:
        WORKER.cancel = cancel
        try:
            work()
        finally:
            running.release()

    thread = threading.Thread(target=run, name="fastforest")
    try:
        mmap.mmap(-1, THREAD_BYTES).close()
        thread.start()
    except (OSError, RuntimeError) as error:
        raise MemoryError(f"There is no room to start a thread: {error}") from error
    except BaseException:  # Ctrl-C while `start` waits: the thread may run all the same
        cancel.set()
        if thread in threading.enumerate() and running.acquire(timeout=1):
            thread.join()
        raise
    return thread, running
