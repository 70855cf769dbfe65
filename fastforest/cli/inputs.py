"""What `fit` and `predict` both make of their flags."""

from argparse import Namespace
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

import pyarrow as pa

from fastforest._forest.threads import count_threads
from fastforest.cli.sources import Source, open_source


def open_data(options: Namespace, expected: Iterable[str]) -> AbstractContextManager[Source]:
    pa.set_cpu_count(count_threads(options.n_jobs))
    return open_source(
        options.data,
        expected,
        separator=options.separator,
        encoding=options.encoding,
        has_header=not options.no_header,
    )


def check_output(output: Path | None, *inputs: Path) -> None:
    if output and output.is_file() and any(p.exists() and output.samefile(p) for p in inputs):
        raise ValueError(f"--output {output} would overwrite an input. Name another file.")
