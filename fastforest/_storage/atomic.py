"""Writes a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

WRITE_BUFFER_BYTES = 1 << 20
"""Gathers the arrays of many small trees into one system call."""


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path`, with its permissions, once it is on disk."""
    target = Path(os.path.realpath(path))  # a link keeps pointing at the model
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write to {str(path)!r}: it is a folder. Name a file.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot replace {str(path)!r}: it is not a regular file.")
    draft = target.with_name(f".fastforest-{uuid4().hex}.tmp")
    try:
        file = draft.open("xb", WRITE_BUFFER_BYTES)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
