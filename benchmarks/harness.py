"""What every benchmark script needs: timing, peak memory, a fresh process and a results file."""

import argparse
import contextlib
import ctypes
import gc
import json
import multiprocessing
import os
import platform
import shlex
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

ROOT = Path(__file__).resolve().parent.parent
PUBLISHED_RESULTS = ROOT / "benchmarks" / "results"
TRIAL_RESULTS = ROOT / "build" / "benchmarks"
INSTALL_EXTRA = 'run `pip install -e ".[bench]"` in the clone'

# A call this long dwarfs warm-up and timer noise, so it is not repeated.
LONG_SECONDS = 0.5
REPEAT_SECONDS = 0.25
MINIMUM_REPEATS = 3
TURNS = 5
POLL_SECONDS = 0.005

Value = TypeVar("Value")


class BenchmarkError(Exception):
    """A fault that the user can mend, told in one line."""


def run_script(main: Callable[[], None]) -> None:
    """Run a script's `main`, turning foreseeable faults into one line and a non-zero exit."""
    try:
        main()
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error}: {INSTALL_EXTRA}")
    except KeyboardInterrupt:
        sys.exit(130)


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
    with _watch_memory(anonymous) as peak_bytes:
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


@contextlib.contextmanager
def _watch_memory(anonymous: bool) -> Iterator[Callable[[], int]]:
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
    return int(_proc_field("self/status", field).split()[0]) * 1024


def _proc_field(file: str, field: str) -> str:
    path = Path("/proc", file)
    for line in path.read_text().splitlines() if path.exists() else ():
        name, _, value = line.partition(":")
        if name.strip() == field:
            return value.strip()
    return ""


def in_fresh_process(
    function: Callable[..., Value], *arguments: Any, environment: Mapping[str, str] | None = None
) -> Value:
    """Call a module-level function in a new interpreter. Any failure is a BenchmarkError."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,))
    with mock.patch.dict(os.environ, environment or {}):
        process.start()
    theirs.close()
    try:
        ours.send((function, arguments))
        failure, value = ours.recv()
    except (EOFError, ConnectionError):
        process.join()
        raise BenchmarkError(f"the process died with exit code {process.exitcode}") from None
    finally:
        # Freeing a large forest node by node takes seconds that nobody needs to wait for.
        process.kill()
        process.join()
        ours.close()
    if failure:
        raise BenchmarkError(failure)
    return value


def _serve(connection: Connection) -> None:
    try:
        function, arguments = connection.recv()
        reply = None, function(*arguments)
    except KeyboardInterrupt:
        return
    except Exception as error:
        kind = "" if isinstance(error, BenchmarkError) else f"{type(error).__name__}: "
        reply = kind + first_line(error), None
    sys.stdout.flush()
    connection.send(reply)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or "no message"


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, got {text!r}")
    return int(text)


def script_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser with the flags that all scripts share; `.results_dir` is where to write."""
    parser = argparse.ArgumentParser(prog=_program(), description=description, allow_abbrev=False)
    parser.add_argument("--threads", type=positive_integer, default=2, help="default: 2")
    parser.add_argument("--data-dir", type=Path, help="for prepared data (default: user cache)")
    destination = parser.add_mutually_exclusive_group()
    destination.add_argument(
        "--results-dir", type=Path, default=TRIAL_RESULTS, help="default: build/benchmarks"
    )
    destination.add_argument(
        "--publish",
        dest="results_dir",
        action="store_const",
        const=PUBLISHED_RESULTS,
        help="write to benchmarks/results, from which the docs are generated",
    )
    return parser


def _program() -> str:
    return f"python -m benchmarks.{Path(sys.argv[0]).stem}"


def portable_arguments(arguments: Sequence[str]) -> list[str]:
    """The arguments without this machine's folders, which do not change the results."""
    kept = []
    remaining = iter(arguments)
    for argument in remaining:
        flag, equals, value = argument.partition("=")
        if flag in ("--data-dir", "--results-dir"):
            if not equals:
                next(remaining, None)
        else:
            kept += [flag, value] if flag.startswith("--") and equals else [argument]
    return [Path(word).name if Path(word).is_absolute() else word for word in kept]


def describe_hardware() -> str:
    processor = _proc_field("cpuinfo", "model name") or platform.processor() or "unknown processor"
    if family := _proc_field("cpuinfo", "cpu family"):  # Virtual machines name no generation.
        processor += f" family {family}"
    parts = [processor, f"{os.cpu_count()} logical cores"]
    if memory := _proc_field("meminfo", "MemTotal"):
        parts.append(f"{int(memory.split()[0]) / 2**20:.0f} GiB")
    return ", ".join([*parts, f"{platform.system()} {platform.machine()}"])


def describe_run(packages: Sequence[str] = ()) -> dict[str, Any]:
    """The command, date and hardware, and the versions of the core packages and `packages`."""
    versions = {"Python": platform.python_version()}
    for package in ("fastforest-cython", "numpy", "scikit-learn", *packages):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "command": f"{_program()} {shlex.join(portable_arguments(sys.argv[1:]))}".strip(),
        "date": datetime.now(UTC).date().isoformat(),
        "hardware": describe_hardware(),
        "versions": versions,
    }


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def read_json(path: Path) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        results = json.loads(path.read_text(encoding="utf-8"))
        if isinstance(results, dict) and "run" in results:
            return results
    raise BenchmarkError(f"{path} is not a file of benchmark results")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with replacing(path) as scratch:
        text = json.dumps(content, indent=1, default=lambda scalar: scalar.item())
        scratch.write_text(text + "\n", encoding="utf-8")


def write_table(
    results_dir: Path,
    name: str,
    rows: Sequence[Mapping[str, Any]],
    units: Mapping[str, str],
    *,
    note: str = "",
    packages: Sequence[str] = (),
) -> dict[str, Any]:
    """Write and return results that the report renders at the marker `benchmark:NAME`.

    Each row maps column titles to raw values. `units` maps titles to keys of `markdown.UNITS`.
    """
    results = {"run": describe_run(packages), "note": note, "units": units, "rows": rows}
    write_json(results_dir / f"{name}.json", results)
    return results
