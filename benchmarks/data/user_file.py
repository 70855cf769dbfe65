"""The user's own CSV, TSV or Parquet file as a problem that every library accepts."""

from pathlib import Path
from typing import Any, cast

import numpy as np

from benchmarks.data.problem import Problem, Task, fill_gaps, split_problem
from benchmarks.harness import BenchmarkError

FEWEST_ROWS = 10


def load_file(path: Path, target: str, task: Task | None = None) -> Problem:
    """Read as `fastforest fit` does. Then text becomes codes, times seconds and gaps the median."""
    from fastforest.cli.reading.files import open_source
    from fastforest.cli.reading.training import Request, TrainingFile

    try:
        with open_source(path, [target]) as source:
            file = TrainingFile(source, Request(target, task))
            rows = file.read()
        X = np.column_stack([_as_numbers(name, rows.X[name]) for name in file.features])
    except (NotImplementedError, ValueError) as error:
        raise BenchmarkError(f"{error} (Flags for reading belong to `fastforest fit`.)") from None
    if len(X) < FEWEST_ROWS:
        raise BenchmarkError(
            f"{path.name} has {len(X)} rows with a target; a race needs at least {FEWEST_ROWS}"
        )
    return fill_gaps(split_problem(X, rows.y.to_numpy(), cast(Task, file.task)))


def _as_numbers(name: str, column: Any) -> np.ndarray:
    """Floats, with NaN for gaps."""
    import pyarrow as pa

    from fastforest._data import FIRST_LEVEL_CODE, Schema

    schema, values = Schema.infer(pa.table({name: column}))
    numbers = values.arrays[0].astype(np.float64)
    if schema.kinds[0] == "category":
        print(f"column {name!r} is given as codes")
        numbers = np.where(numbers < FIRST_LEVEL_CODE, np.nan, numbers - FIRST_LEVEL_CODE)
    elif schema.kinds[0] in ("datetime", "duration"):
        numbers /= 1e6
    if (np.abs(numbers) > np.finfo(np.float32).max).any():
        raise BenchmarkError(
            f"column {name!r} holds a value beyond float32, which the peers refuse: remove it"
        )
    return numbers
