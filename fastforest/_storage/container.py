"""Named arrays in the safetensors layout, with a version and a checksum."""

import json
import math
import mmap
import os
import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastforest._storage.atomic import open_replaceable, replacing
from fastforest._storage.checks import FORMAT_VERSION, FormatError, check_version, require

DTYPES = {"BOOL": np.dtype(bool)} | {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind, sizes in (("u", (1, 2, 4, 8)), ("i", (1, 2, 4, 8)), ("f", (2, 4, 8)))
    for size in sizes
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
HEADER_SIZE, CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")
SIGNATURE = b'{"__metadata__":{"format":"fastforest"'
MAX_HEADER_BYTES = 100_000_000
"""The limit that safetensors sets."""
CACHE_LINE = 64
BLOCK_BYTES = 1 << 18
"""Summed while still in the L2 cache from being read, or just before being written."""


class Pieces(NamedTuple):
    """Arrays that are stored end to end as one of `dtype`, without being joined in memory."""

    parts: Sequence[np.ndarray]
    dtype: np.dtype
    row_shape: tuple[int, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return sum(map(len, self.parts)), *self.row_shape

    def joined(self) -> np.ndarray:
        nothing = np.empty((0, *self.row_shape), self.dtype)
        return np.concatenate([nothing, *self.parts], dtype=self.dtype, casting="unsafe")


def write_arrays(path: str | os.PathLike[str], arrays: Mapping[str, np.ndarray | Pieces]) -> None:
    checksum = 0
    with replacing(path) as file:
        for block in _blocks(arrays):
            checksum = zlib.crc32(block, checksum)
            file.write(block)
        file.write(CHECKSUM.pack(checksum))


def _blocks(arrays: Mapping[str, np.ndarray | Pieces]) -> Iterator[memoryview]:
    """The whole file but for its checksum."""
    # The layout allows no gaps, so arrays are aligned by putting the most demanding first.
    names = sorted(arrays, key=lambda name: -_alignment(arrays[name]))
    header: dict[str, Any] = {
        "__metadata__": {"format": "fastforest", "version": str(FORMAT_VERSION)}
    }
    offset = 0
    layout = {name: arrays[name] for name in names} | {"checksum": np.empty(CHECKSUM.size, "u1")}
    for name, array in layout.items():
        stop = offset + math.prod(array.shape) * array.dtype.itemsize
        header[name] = {
            "dtype": DTYPE_NAMES[array.dtype],
            "shape": array.shape,
            "data_offsets": (offset, stop),
        }
        offset = stop
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-(HEADER_SIZE.size + len(text)) % CACHE_LINE)
    require(len(text) <= MAX_HEADER_BYTES, "The model has too many arrays for one file.")
    yield memoryview(HEADER_SIZE.pack(len(text)) + text)
    for array in map(arrays.__getitem__, names):
        for part in array.parts if isinstance(array, Pieces) else [array]:
            data = np.ascontiguousarray(part, array.dtype).reshape(-1).data.cast("B")
            yield from (data[at : at + BLOCK_BYTES] for at in range(0, len(data), BLOCK_BYTES))


def _alignment(array: np.ndarray | Pieces) -> int:
    """That of a whole row, so that no 16-byte node straddles two cache lines."""
    return math.gcd(array.dtype.itemsize * math.prod(array.shape[1:]), 16)


def read_arrays(
    path: str | os.PathLike[str], mapped: bool, subject: str
) -> tuple[int, dict[str, np.ndarray]]:
    """The format version, and views of one buffer, which is the file itself if `mapped`."""
    with open_replaceable(path) as file:
        size = os.fstat(file.fileno()).st_size
        start = file.read(HEADER_SIZE.size + len(SIGNATURE))
        if start[HEADER_SIZE.size :] != SIGNATURE:
            raise FormatError(
                f"{subject} is not a fastforest model, or its start is damaged. "
                "`load` reads only what `save` wrote, and no pickles."
            )
        (header_size,) = HEADER_SIZE.unpack_from(start)
        require(len(SIGNATURE) < header_size <= MAX_HEADER_BYTES, "its header size is wrong")
        data_start = HEADER_SIZE.size + header_size
        require(data_start < size, "it is truncated")
        file.seek(HEADER_SIZE.size)
        header = json.loads(file.read(header_size).decode())
        version = check_version(int(header.pop("__metadata__")["version"]), subject)
        expected = data_start + header["checksum"]["data_offsets"][1]
        require(size >= expected, f"it is truncated, with {size:,} of its {expected:,} bytes")
        require(size == expected, "it goes on past its end")

        file.seek(0)
        if mapped:
            buffer = np.frombuffer(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ), "u1")
        else:
            buffer = np.empty(size, np.uint8)
        checksum, body = 0, buffer[: -CHECKSUM.size].data
        for at in range(0, len(body), BLOCK_BYTES):
            block = body[at : at + BLOCK_BYTES]
            require(mapped or file.readinto(block) == len(block), "it is truncated")
            checksum = zlib.crc32(block, checksum)
        file.seek(len(body))
        require(file.read(CHECKSUM.size) == CHECKSUM.pack(checksum), "its checksum does not match")
    return version, _views(header, buffer[data_start:])


def _views(header: dict[str, Any], data: np.ndarray) -> dict[str, np.ndarray]:
    arrays, offset = {}, 0
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        (start, stop), shape = entry["data_offsets"], entry["shape"]
        require(offset == start <= stop <= len(data), f"the array {name!r} is out of place")
        require(min(shape, default=0) >= 0, f"the array {name!r} has a negative size")
        arrays[name] = data[start:stop].view(DTYPES[entry["dtype"]]).reshape(shape)
        offset = stop
    return arrays
