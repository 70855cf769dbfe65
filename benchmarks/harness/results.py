"""Files of raw results, each with the command and the machine that made it."""

import contextlib
import json
import os
import platform
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks.harness.arguments import portable_arguments, program
from benchmarks.harness.errors import BenchmarkError
from benchmarks.harness.memory import proc_field


def describe_hardware() -> str:
    processor = proc_field("cpuinfo", "model name") or platform.processor() or "unknown processor"
    if family := proc_field("cpuinfo", "cpu family"):  # Virtual machines name no generation.
        processor += f" family {family}"
    parts = [processor, f"{os.cpu_count()} logical cores"]
    if memory := proc_field("meminfo", "MemTotal"):
        parts.append(f"{int(memory.split()[0]) / 2**20:.0f} GiB")
    return ", ".join([*parts, f"{platform.system()} {platform.machine()}"])


def describe_run(packages: Sequence[str] = ()) -> dict[str, Any]:
    """The command, date and hardware, and the versions of the core packages and `packages`."""
    versions = {"Python": platform.python_version()}
    for package in ("fastforest-cython", "numpy", "scikit-learn", *packages):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "command": f"{program()} {shlex.join(portable_arguments(sys.argv[1:]))}".strip(),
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
