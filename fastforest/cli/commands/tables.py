"""What the commands that read a table make of their flags."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager

import pyarrow as pa

from fastforest._core.threads import count_threads
from fastforest.cli.options import Flags
from fastforest.cli.reading.files import open_source
from fastforest.cli.reading.source import Source


def open_data(options: Namespace, expected: Sequence[str]) -> AbstractContextManager[Source]:
    pa.set_cpu_count(count_threads(options.n_jobs))
    flags = Flags(*(getattr(options, name) for name in Flags._fields))
    return open_source(options.data, expected, flags)
