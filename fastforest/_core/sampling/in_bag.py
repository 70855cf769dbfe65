"""Which trees had each training row in their bag."""

from collections.abc import Sequence

import numpy as np

from fastforest._core.sampling.sampler import Bag
from fastforest._core.threads import map_on_threads
from fastforest._kernels.grow.sampling import mark_rows

THREAD_ROWS = 1 << 12
"""Smaller bags are drawn with the GIL held."""


class InBag:
    """Keeps each bag as a bit a row or, if that is smaller, as the list of its rows."""

    def __init__(self, bags: Sequence[Bag], n_threads: int) -> None:
        n_rows = bags[0].sampler.n_rows

        def hold(bag: Bag) -> np.ndarray:
            rows = bag.sampler.held(bag.seed)[0]
            if 32 * len(rows) < n_rows:
                return rows
            bits = np.zeros(n_rows // 8 + 2, np.uint8)
            mark_rows(rows, 0, bits)
            return bits

        self.bags = map_on_threads(hold, bags, n_threads if n_rows > THREAD_ROWS else 1)

    def bits(self, start: int, stop: int) -> np.ndarray:
        """Trees x bytes, lowest bit first, for the rows from `start` to `stop`."""
        first, shift, size = start // 8, start % 8, (stop - start + 7) // 8
        bits = np.zeros((len(self.bags), size + 1), np.uint8)
        ends = np.array([8 * first, stop], np.int32)
        for bag, row in zip(self.bags, bits, strict=True):
            if bag.dtype == np.uint8:
                row[:] = bag[first : first + size + 1]
            else:
                mark_rows(bag[slice(*bag.searchsorted(ends))], 8 * first, row)
        return bits[:, :-1] >> shift | bits[:, 1:] << (8 - shift)

    @staticmethod
    def unpack(bits: np.ndarray, n_rows: int) -> np.ndarray:
        """Trees x rows, True in the bag."""
        return np.unpackbits(bits, axis=1, count=n_rows, bitorder="little").view(bool)

    @staticmethod
    def count_out(bits: np.ndarray, n_rows: int) -> np.ndarray:
        """For each row, the trees that left it out."""
        return len(bits) - InBag.unpack(bits, n_rows).sum(axis=0, dtype=np.int32)
