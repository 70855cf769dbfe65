"""A table coded as ranks: the only form in which split search sees the features.

Dense keys are kept twice, by column for large nodes and by row for small ones. A table too
large for that is coded a few columns at a time and keeps the rows alone.
"""
from cpython.pythread cimport PyThread_allocate_lock, PyThread_free_lock
from libc.stdint cimport uint16_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from ..base.arrays cimport Cancel, address, poll
from ..base.float_keys cimport HIGHEST_FLOAT_KEY, float_key
from ..base.lanes cimport bit_length, word_at
from ..base.memory cimport allocate, release, release_all, reserve, reserve_zeros
from ..base.sorting cimport index_of, item, key_of, sort_items
from ..base.table cimport INT8, INT16, UINT8, UINT16, Column, code_of, column_at, read_values
from .ranking cimport RankScratch, keep_key_values, rank_values

from weakref import WeakValueDictionary

import numpy as np

cdef enum:
    GROUP_COLUMNS = 16  # one cache line of a row-major float32 matrix
    GROUP_CELLS = 1 << 19
    FEWEST_COLUMNS = 4  # of a group, while they have no more than four times those cells
    BLOCK_ROWS = 256
    KEPT_VALUES = 1 << 19  # over all columns; they save each threshold two cache misses in X
    SLACK = 16  # bytes after each array of keys, which are read up to four words at a time


cdef class RankingScratch:
    """Scratch memory for one call at a time. Allocating it in each call was a sixth slower."""

    cdef RankScratch scratch

    def __dealloc__(self):
        release_all(&self.scratch, sizeof(RankScratch))


cdef class SharedDuplicates:
    """Lets all the builders that have the same ranks and targets number identical rows once."""

    def __cinit__(self, targets):
        self.targets, self.found.lock = targets, new_lock()

    def __dealloc__(self):
        release(&self.found.memory)
        if self.found.lock != NULL:
            PyThread_free_lock(self.found.lock)


cdef class Ranks:
    """Call `code_columns` for every column, `lay_out_rows` once, then `pack_rows` or `transpose`.

    Calls on disjoint ranges may run on different threads.
    """

    def __cinit__(self, Table table not None, n_codes, bint random_cuts):
        cdef Coded* coded = &self.coded
        cdef Py_ssize_t n_columns = table.cells.n_columns, index, total = 0
        cdef const int32_t* codes = <const int32_t*>address(n_codes, np.int32, n_columns)
        if table.cells.starts != NULL and table.cells.by_rows:
            raise ValueError("a sparse table must be stored by columns")
        self.table, self.random_cuts, self.duplicates = table, random_cuts, WeakValueDictionary()
        coded.features = <Feature*>reserve_zeros(
            &self.storage.features, n_columns * sizeof(Feature)
        )
        coded.cells, coded.bins, self.bins.lock = &table.cells, &self.bins, new_lock()
        coded.n_rows, coded.n_features = table.shape
        coded.has_columns = table.cells.starts == NULL
        for index in range(n_columns):
            coded.features[index].first_code = total if codes[index] else -1
            coded.features[index].n_keys = codes[index]
            coded.features[index].keys_give_values = codes[index] > 0
            total += codes[index]
        coded.n_codes = <object>total  # through Python, which refuses an overflow
        if table.cells.starts != NULL:
            coded.by_column = <Entry*>reserve(
                &self.storage.by_column, table.cells.starts[n_columns] * sizeof(Entry)
            )

    def __dealloc__(self):
        cdef Py_ssize_t index
        for index in range(self.coded.n_features):
            free(self.coded.features[index].column)
            free(self.coded.features[index].values)
        release_all(&self.storage, sizeof(Storage))
        release(&self.bins.column_memory)
        release(&self.bins.row_memory)
        if self.bins.lock != NULL:
            PyThread_free_lock(self.bins.lock)

    def code_columns(
        self, Py_ssize_t start, Py_ssize_t stop, RankingScratch room not None,
        Cancel cancel not None,
    ):
        cdef Py_ssize_t fitting = FEWEST_COLUMNS * GROUP_CELLS // self.coded.n_rows
        cdef Py_ssize_t group = min(<Py_ssize_t>GROUP_COLUMNS, fitting // FEWEST_COLUMNS)
        group = max(1, group, min(<Py_ssize_t>FEWEST_COLUMNS, fitting))
        check_range(start, stop, self.coded.n_features)
        with nogil:
            while start < stop:
                poll(&cancel.requested)
                if self.coded.cells.starts != NULL:
                    code_sparse(&self.coded, &room.scratch, start, self.random_cuts)
                    start += 1
                else:
                    group = min(group, stop - start)
                    code_dense(&self.coded, &room.scratch, start, group, self.random_cuts)
                    start += group

    def lay_out_rows(self):
        """Gives each column its bits in a row; one not yet coded gets all that it could need."""
        cdef Coded* coded = &self.coded
        cdef Feature* feature
        cdef size_t position = 0
        cdef Py_ssize_t index
        cdef int bits
        for index in range(coded.n_features):
            feature = &coded.features[index]
            bits = bit_length((feature.n_keys or most_keys(coded, index, self.random_cuts)) - 1)
            if position % 8 + bits > 32:
                position += 8 - position % 8
            feature.row_byte, feature.row_shift = position // 8, position % 8
            position += bits
        coded.row_bytes = (position + 7) // 8
        coded.rows = <uint8_t*>reserve(&self.storage.rows, coded.n_rows * coded.row_bytes + SLACK)

    def pack_rows(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first, Py_ssize_t last):
        """Packs the columns from `first` to `last` of some rows. Earlier columns come first."""
        check_range(start, stop, self.coded.n_rows)
        check_range(first, last, self.coded.n_features)
        with nogil:
            while start < stop:
                pack_block(&self.coded, start, min(stop, start + BLOCK_ROWS), first, last)
                start += BLOCK_ROWS

    def drop_columns(self):
        cdef Py_ssize_t index
        self.coded.has_columns = False
        for index in range(self.coded.n_features):
            free(self.coded.features[index].column)
            self.coded.features[index].column = NULL

    def transpose(self):
        """Lists a sparse table's keys by row as well."""
        cdef Coded* coded = &self.coded
        cdef const int64_t* starts = coded.cells.starts
        cdef Py_ssize_t index, at, total = starts[coded.n_features]
        cdef int64_t* ends
        cdef Entry entry
        with nogil:
            coded.by_row = <Entry*>reserve(&self.storage.by_row, total * sizeof(Entry))
            coded.row_starts = <int64_t*>reserve_zeros(
                &self.storage.row_starts, (<size_t>coded.n_rows + 2) * sizeof(int64_t)
            )
            ends = coded.row_starts + 1
            for at in range(total):
                ends[coded.by_column[at].index + 1] += 1
            for index in range(coded.n_rows):
                ends[index + 1] += ends[index]
            for index in range(coded.n_features):
                for at in range(starts[index], starts[index + 1]):
                    entry = coded.by_column[at]
                    coded.by_row[ends[entry.index]] = Entry(index, entry.key)
                    ends[entry.index] += 1


cdef PyThread_type_lock new_lock() except NULL:
    cdef PyThread_type_lock lock = PyThread_allocate_lock()
    if lock == NULL:
        raise MemoryError()
    return lock


cdef int check_range(Py_ssize_t start, Py_ssize_t stop, Py_ssize_t size) except -1:
    if not 0 <= start <= stop <= size:
        raise IndexError("range outside the table")
    return 0


cdef int32_t most_keys(const Coded* coded, Py_ssize_t index, bint random_cuts) noexcept:
    cdef Column column = column_at(coded.cells, index)
    if random_cuts:
        return HIGHEST_FLOAT_KEY + 1
    if column.kind in (INT8, UINT8):
        return min(coded.n_rows, 1 << 8)
    if column.kind in (INT16, UINT16):
        return min(coded.n_rows, 1 << 16)
    return coded.n_rows


cdef int code_dense(
    Coded* coded, RankScratch* scratch, Py_ssize_t first, Py_ssize_t group, bint random_cuts
) except -1 nogil:
    cdef Py_ssize_t count = coded.n_rows, index, i, start = 0
    cdef double* values = <double*>reserve(&scratch.values, group * count * sizeof(double))
    cdef int32_t* keys = <int32_t*>reserve(&scratch.keys, count * sizeof(int32_t))
    cdef const double* residuals
    cdef Feature* feature
    # With more columns than rows, most columns' values would never be asked for.
    cdef Py_ssize_t allowance = KEPT_VALUES // coded.n_features if coded.n_features < count else 0
    while start < count:
        for index in range(group):
            read_values(
                column_at(coded.cells, first + index), start,
                min(<Py_ssize_t>BLOCK_ROWS, count - start), values + index * count + start, 1,
            )
        start += BLOCK_ROWS
    for index in range(first, first + group):
        feature = &coded.features[index]
        residuals = column_at(coded.cells, index).residuals
        if feature.first_code >= 0:
            for i in range(count):
                keys[i] = code_of(values[i], feature.n_keys)
        elif rank_values(scratch, values, residuals, count, keys, feature, not random_cuts):
            if random_cuts or feature.n_keys <= max(count // 8, allowance):
                keep_key_values(values, keys, count, feature)
                feature.keys_give_values = residuals == NULL
        else:
            feature.has_float_keys, feature.n_keys = True, HIGHEST_FLOAT_KEY + 1
            for i in range(count):
                keys[i] = float_key(values[i])
                feature.has_missing |= keys[i] == 0
        store_column(keys, count, feature)
        values += count
    return 0


cdef inline int store_column(
    const int32_t* keys, Py_ssize_t count, Feature* feature
) except -1 nogil:
    cdef int bits = bit_length(feature.n_keys - 1)
    cdef Py_ssize_t i
    feature.mask = (1U << bits) - 1
    feature.column_bytes = 1 if bits <= 8 else 2 if bits <= 16 else 4
    cdef uint8_t* column = <uint8_t*>allocate(count * feature.column_bytes + SLACK)
    feature.column = column
    if bits <= 8:
        for i in range(count):
            column[i] = keys[i]
    elif bits <= 16:
        for i in range(count):
            (<uint16_t*>column)[i] = keys[i]
    else:
        memcpy(column, keys, count * sizeof(int32_t))
    return 0


cdef void pack_block(
    Coded* coded, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """Collects bits for each row and writes them out by whole bytes, never past the row's end."""
    cdef uint32_t pending[BLOCK_ROWS]
    cdef size_t row_bytes = coded.row_bytes, byte = coded.features[first].row_byte, end
    cdef uint8_t* rows = coded.rows + start * row_bytes
    cdef Py_ssize_t index, i, count = stop - start
    cdef Feature feature
    for i in range(count):
        pending[i] = rows[i * row_bytes + byte] if coded.features[first].row_shift else 0
    for index in range(first, last):
        feature = coded.features[index]
        for i in range(count):
            pending[i] |= (
                word_at(feature.column + (start + i) * feature.column_bytes) & feature.mask
            ) << feature.row_shift
        end = coded.features[index + 1].row_byte if index + 1 < coded.n_features else row_bytes
        if index + 1 == last and end < row_bytes:
            end += 1  # the byte shared with the next column
        while byte < end:
            for i in range(count):
                rows[i * row_bytes + byte] = <uint8_t>pending[i]
                pending[i] >>= 8
            byte += 1


cdef int code_sparse(
    Coded* coded, RankScratch* scratch, Py_ssize_t index, bint random_cuts
) except -1 nogil:
    cdef const Cells* cells = coded.cells
    cdef Py_ssize_t start = cells.starts[index], count = cells.starts[index + 1] - start, i
    cdef double* values = <double*>reserve(&scratch.values, (count + 1) * sizeof(double))
    cdef int32_t* keys = <int32_t*>reserve(&scratch.keys, (count + 1) * sizeof(int32_t))
    cdef Feature* feature = &coded.features[index]
    read_values(cells.first, start, count, values, 1)
    values[count] = 0
    rank_values(scratch, values, NULL, count + 1, keys, feature, True)
    feature.zero_key = keys[count]
    feature.keys_give_values = random_cuts or feature.n_keys <= count // 8
    if feature.keys_give_values:
        keep_key_values(values, keys, count + 1, feature)
    cdef uint64_t* items = <uint64_t*>reserve(&scratch.items, 2 * count * sizeof(uint64_t))
    for i in range(count):
        items[i] = item(keys[i], cells.indices[start + i])
    sort_items(items, items + count, count)
    for i in range(count):
        coded.by_column[start + i] = Entry(index_of(items[i]), key_of(items[i]))
    return 0
