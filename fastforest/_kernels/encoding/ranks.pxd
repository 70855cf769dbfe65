from cpython.pythread cimport PyThread_type_lock
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from ..base.memory cimport Buffer
from ..base.table cimport Cells, Table

cdef struct Feature:
    # A key is a value's rank among the column's distinct values. If the column has missing
    # values, they are key 0 and the others start at 1. A category's key is its code.
    uint8_t* column  # one key a row in `column_bytes`, or NULL if only packed rows are kept
    uint32_t mask
    uint32_t row_byte  # where the key starts in a packed row
    int32_t n_keys
    int32_t zero_key  # sparse: the key of the cells that are not stored
    int32_t first_code  # categories: where this column starts in a tree's `places`; otherwise -1
    uint8_t row_shift, column_bytes
    uint8_t has_missing
    uint8_t has_float_keys  # in place of ranks; see float_keys.pxd
    uint8_t keys_give_values  # a threshold can be placed from keys alone, without reading X
    uint8_t holds_places  # in a tree's copy: `column` is its own, and packed rows do not apply
    double* values  # each key's value, if they take little room; or NULL

cdef struct Entry:  # a stored cell of a sparse column or row
    uint32_t index
    int32_t key

cdef struct BinnedColumn:
    int32_t first_cell, n_bins
    # Columns of few bins share a bundle, which has a cell for each combination of their bins.
    int32_t bundle, stride

cdef struct Bundle:
    int32_t first_cell, n_cells

cdef struct TableBins:  # bins.pxd fills it when a tree first needs it
    PyThread_type_lock lock
    Buffer column_memory, row_memory
    BinnedColumn* columns
    Bundle* bundles
    int32_t* last_keys  # by cell
    const uint16_t* cells_by_row  # for each bundle, where the row's cell starts; or NULL
    int32_t n_bundles, n_cells

cdef struct Coded:  # a table as keys
    const Cells* cells
    Feature* features
    int32_t n_rows, n_features
    int32_t n_codes  # over all category columns
    uint8_t* rows  # dense: every row's keys, packed bit to bit
    size_t row_bytes
    bint has_columns
    TableBins* bins
    Entry* by_column  # sparse: sorted by key within a column; starts are in `cells`
    Entry* by_row
    int64_t* row_starts

cdef struct Duplicates:  # rows with the same keys and target; grow/duplicates.pxd fills it
    PyThread_type_lock lock
    Buffer memory
    const int32_t* numbers  # by row id, a number that they share
    int32_t n_groups  # 0 until a tree needs them

cdef struct Storage:
    Buffer features, rows, by_column, by_row, row_starts


cdef class SharedDuplicates:
    cdef Duplicates found
    cdef object targets, __weakref__


cdef class Ranks:
    cdef Coded coded
    cdef Storage storage
    cdef TableBins bins
    cdef Table table
    cdef bint random_cuts
    cdef object duplicates  # a `SharedDuplicates` by the id of its targets, while a builder has it
