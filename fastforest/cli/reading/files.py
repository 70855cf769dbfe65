"""Opens a path as a table. Pipes, archives and workbooks become a plain temporary file first."""

import bz2
import csv
import gzip
import lzma
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from fastforest.cli.messages import listed, quoted, warn
from fastforest.cli.options import NO_FLAGS, Flags
from fastforest.cli.reading.delimited import TextSource
from fastforest.cli.reading.parquet import ParquetSource
from fastforest.cli.reading.source import Source

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def _only_member(file: Any) -> Any:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if name[-1] != "/" and "__MACOSX" not in name]
    if len(names) != 1:
        raise zipfile.BadZipFile(f"it holds {len(names)} files, {listed(names)}. Unpack one.")
    return archive.open(names[0])


UNPACKERS: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
UNPACKERS |= {".zip": _only_member, ".zst": lambda file: pa.input_stream(file, "zstd")}


@contextmanager
def open_source(path: Path, expected: Sequence[str], flags: Flags = NO_FLAGS) -> Iterator[Source]:
    """`expected` are names that the header should have."""
    label, ending = "standard input" if str(path) == "-" else str(path), path.suffix.lower()
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "table")
        if ending in WORKBOOKS:
            label += f", sheet {quoted(_copy_sheet(path, plain, flags.sheet))}"
            flags = flags._replace(separator=",", encoding="utf-8", quotes="double")
        elif str(path) == "-" or ending in UNPACKERS or not (path.is_file() or path.is_dir()):
            _unpack(sys.stdin.buffer if str(path) == "-" else path.open("rb"), ending, plain, label)
        else:
            plain = path
        is_parquet = plain.is_dir() or ending == ".parquet" or _starts_as_parquet(plain)
        yield (
            ParquetSource(plain, label, flags)
            if is_parquet
            else TextSource(plain, label, expected, flags)
        )


def _starts_as_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(5) == b"PAR1\x15"  # the magic number, and a Thrift field


def _unpack(file: Any, ending: str, plain: Path, label: str) -> None:
    try:
        with file, plain.open("wb") as copy:
            shutil.copyfileobj(UNPACKERS[ending](file) if ending in UNPACKERS else file, copy)
    except (EOFError, OSError, RuntimeError, lzma.LZMAError, zipfile.error, zlib.error) as error:
        raise ValueError(f"Cannot unpack {label} into a temporary file: {error}") from None


def _copy_sheet(path: Path, plain: Path, name: str | None) -> str:
    """Writes one sheet as CSV, and gives its name."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if name is None and len(book.sheet_names) > 1:
            warn(f"Read the first of the sheets {listed(book.sheet_names)}. --sheet picks another.")
        sheet = book.get_sheet_by_index(0) if name is None else book.get_sheet_by_name(name)
    except CalamineError as error:
        raise ValueError(f"Cannot read the workbook {path}: {error}") from None
    with plain.open("w", encoding="utf-8", newline="") as copy:
        csv.writer(copy).writerows(
            [repr(cell).removesuffix(".0") if isinstance(cell, float) else cell for cell in row]
            for row in sheet.to_python(skip_empty_area=False)
        )
    return sheet.name
