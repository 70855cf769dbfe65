"""The time of a call."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from benchmarks.harness.memory import watch_memory

# A call this long dwarfs warm-up and timer noise, so it is not repeated.
LONG_SECONDS = 0.5
REPEAT_SECONDS = 0.25
MINIMUM_REPEATS = 3
TURNS = 5

Value = TypeVar("Value")


@dataclass(frozen=True)
class Measurement:
    """The time of a call, with the value, peak memory and mean busy cores of its first run."""

    value: Any
    seconds: float
    peak_bytes: int
    busy_cores: float


def time_once(function: Callable[[], Value]) -> tuple[Value, float]:
    start = time.perf_counter()
    value = function()
    return value, time.perf_counter() - start


def time_call(function: Callable[[], Value]) -> tuple[Value, float]:
    """Return the value and the seconds: one run if long, else the median after a warm-up."""
    value, seconds = time_once(function)
    return value, _settle(function, seconds)


def time_in_turns(functions: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Median seconds of calls that take turns, so that a slow spell of the machine hits all."""
    rounds = [{name: time_once(call)[1] for name, call in functions.items()} for _ in range(TURNS)]
    return {name: statistics.median(each[name] for each in rounds) for name in functions}


def measure(function: Callable[[], Any], *, anonymous: bool = False) -> Measurement:
    """Like `time_call`, with the peak memory beyond what the process held before the call.

    `anonymous` leaves out the pages of memory-mapped files.
    """
    with watch_memory(anonymous) as peak_bytes:
        processor_start = time.process_time()
        value, seconds = time_once(function)
        busy_cores = (time.process_time() - processor_start) / seconds
        peak = peak_bytes()
    return Measurement(value, _settle(function, seconds), peak, busy_cores)


def _settle(function: Callable[[], Any], first_seconds: float) -> float:
    if first_seconds >= LONG_SECONDS:
        return first_seconds
    times: list[float] = []
    deadline = time.perf_counter() + REPEAT_SECONDS
    while len(times) < MINIMUM_REPEATS or time.perf_counter() < deadline:
        times.append(time_once(function)[1])
    return statistics.median(times)
