"""What every benchmark needs: timing, peak memory, a fresh process and a results file."""

from benchmarks.harness.arguments import (
    PUBLISHED_RESULTS,
    ROOT,
    portable_arguments,
    positive_integer,
    script_parser,
)
from benchmarks.harness.errors import INSTALL_EXTRA, BenchmarkError, first_line, run_script
from benchmarks.harness.processes import in_fresh_process
from benchmarks.harness.results import (
    describe_hardware,
    describe_run,
    read_json,
    replacing,
    write_json,
    write_table,
)
from benchmarks.harness.timing import (
    TURNS,
    Measurement,
    measure,
    time_call,
    time_in_turns,
    time_once,
)

__all__ = [
    "INSTALL_EXTRA",
    "PUBLISHED_RESULTS",
    "ROOT",
    "TURNS",
    "BenchmarkError",
    "Measurement",
    "describe_hardware",
    "describe_run",
    "first_line",
    "in_fresh_process",
    "measure",
    "portable_arguments",
    "positive_integer",
    "read_json",
    "replacing",
    "run_script",
    "script_parser",
    "time_call",
    "time_in_turns",
    "time_once",
    "write_json",
    "write_table",
]
