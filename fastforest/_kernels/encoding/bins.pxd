"""Bins of about equal size for each column, and each row's bins side by side.

All nodes then have the same bins, so one node's histograms can be taken from another's.
"""
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

from ..base.arrays cimport poll
from ..base.lanes cimport bit_length, word_at
from ..base.memory cimport reserve
from .ranks cimport BinnedColumn, Bundle, Coded, Feature, TableBins

cdef enum:
    CELL_ENTRIES = 4
    # With these limits and the bundles' cells, 16 bits can say where any cell starts.
    MAX_CELLS = 5120
    CACHED_CELLS = 2560  # the usual limit; twice as many fit friedman 15% slower at depth 8
    ROWS_PER_CELL = 8
    CROWDED_CELL = 128  # rows, at which the usual limit is raised
    MAX_BINNED_COLUMNS = 128
    MIN_COLUMN_BINS = 96
    BLOCK_ROWS = 256
    BUNDLE_CELLS = 128  # bundles fit movies about 1.15x as fast at depth 8
    EXTRA_CELLS = 4  # a column's empty cell, and bins that start at its first three buckets
    # Bins are made of buckets of keys: one for missing values, one for the lowest key, which is
    # often a zero that most rows share, and up to this many for the rest.
    BUCKETS = 4096
    BUCKET_ROOM = BUCKETS + 2
    COUNTED_ROWS = 1 << 14

cdef struct Bucketing:
    uint32_t row_byte, mask
    int32_t row_shift, offset, shift, has_missing


cdef inline int32_t most_cells(const Coded* coded, int32_t column_bins) noexcept nogil:
    cdef int32_t total = 0, index
    for index in range(coded.n_features):
        if coded.features[index].first_code < 0:
            total += min(coded.features[index].n_keys, column_bins) + EXTRA_CELLS
    return total


cdef inline int32_t most_column_bins(const Coded* coded) noexcept nogil:
    """Columns of few keys leave their share of the cells to the others."""
    cdef int32_t most = max(<int32_t>CACHED_CELLS, coded.n_rows // CROWDED_CELL)
    cdef int32_t budget = min(<int32_t>MAX_CELLS, most, coded.n_rows // ROWS_PER_CELL)
    cdef int32_t column_bins = MIN_COLUMN_BINS, step = BUCKETS // 2
    while step:
        column_bins += step * (most_cells(coded, column_bins + step) <= budget)
        step //= 2
    return min(column_bins, <int32_t>BUCKETS)


cdef inline Bucketing bucketing_of(const Feature* feature) noexcept nogil:
    cdef int shift = bit_length(max(feature.n_keys - 2, 0) // BUCKETS)
    return Bucketing(
        feature.row_byte, feature.mask, feature.row_shift,
        (2 << shift) - 1 - feature.has_missing, shift, feature.has_missing,
    )


cdef inline int32_t bucket_of(const Bucketing* rule, const uint8_t* row) noexcept nogil:
    cdef int32_t key = <uint32_t>word_at(row + rule.row_byte) >> rule.row_shift & rule.mask
    return (key + rule.offset) >> rule.shift & -(key >= rule.has_missing)


cdef inline int32_t choose_column_bins(
    const Coded* coded, const Feature* feature, int32_t wanted, uint16_t* bin_of, int32_t* last_keys
) noexcept nogil:
    """Fills each bucket's bin and each bin's last key, and returns the number of bins."""
    cdef int32_t counts[BUCKET_ROOM]
    cdef Bucketing rule = bucketing_of(feature)
    cdef Py_ssize_t step = 1 + coded.n_rows // COUNTED_ROWS, total = 1 + (coded.n_rows - 1) // step
    cdef Py_ssize_t i, before = 0, quantile, last_quantile = -1
    cdef int32_t last_key = feature.n_keys - 1, n_bins = 0, bucket, end
    memset(counts, 0, sizeof(counts))
    for i in range(total):
        counts[bucket_of(&rule, coded.rows + i * step * coded.row_bytes)] += 1
    for bucket in range(not rule.has_missing, 1 + ((last_key + rule.offset) >> rule.shift)):
        quantile = (2 * before + counts[bucket]) * wanted // (2 * total + 1)
        n_bins += feature.n_keys <= wanted or bucket <= 2 or quantile != last_quantile
        before, last_quantile = before + counts[bucket], quantile
        bin_of[bucket] = n_bins - 1
        end = ((bucket + 1) << rule.shift) - rule.offset
        last_keys[n_bins - 1] = min(max(0, end - 1), last_key)
    return n_bins


cdef inline void bundle_columns(TableBins* bins, int32_t n_features) noexcept nogil:
    """Adds each column to the first bundle with room. A column on its own needs no more cells."""
    cdef BinnedColumn* column
    cdef Bundle* bundle
    cdef int32_t index, at
    bins.n_bundles = 0
    for index in range(n_features):
        column, at = &bins.columns[index], 0
        if column.n_bins == 0:
            continue
        while at < bins.n_bundles and bins.bundles[at].n_cells * column.n_bins > BUNDLE_CELLS:
            at += 1
        bundle = &bins.bundles[at]
        if at == bins.n_bundles:
            bundle[0] = Bundle(column.first_cell, 1)
            bins.n_bundles += 1
        else:
            bundle.first_cell = -1
        column.bundle, column.stride = at, bundle.n_cells
        bundle.n_cells *= column.n_bins
    for at in range(bins.n_bundles):
        if bins.bundles[at].first_cell < 0:
            bins.bundles[at].first_cell = bins.n_cells
            bins.n_cells += bins.bundles[at].n_cells


cdef inline void locate_rows(
    const Coded* coded, const TableBins* bins, const uint16_t* bin_of, Py_ssize_t start,
    Py_ssize_t count, uint16_t* cells,
) noexcept nogil:
    cdef const uint8_t* rows = coded.rows + start * coded.row_bytes
    cdef Py_ssize_t width = bins.n_bundles, row_bytes = coded.row_bytes, index, i
    cdef BinnedColumn column
    cdef Bucketing rule
    for i in range(count):
        for index in range(width):
            cells[i * width + index] = bins.bundles[index].first_cell * CELL_ENTRIES
    for index in range(coded.n_features):
        column, rule = bins.columns[index], bucketing_of(&coded.features[index])
        if column.n_bins:
            for i in range(count):
                cells[i * width + column.bundle] += column.stride * CELL_ENTRIES * bin_of[
                    index * BUCKET_ROOM + bucket_of(&rule, rows + i * row_bytes)
                ]


cdef inline int bin_table(const Coded* coded, const int32_t* cancelled) except -1 nogil:
    """Fills `coded.bins`. Categories get no bins, as their keys differ from tree to tree."""
    cdef TableBins* bins = coded.bins
    cdef Py_ssize_t n_features = coded.n_features, index, start = 0
    cdef int32_t wanted = most_column_bins(coded)
    cdef BinnedColumn* column
    bins.columns = <BinnedColumn*>reserve(
        &bins.column_memory,
        n_features * (sizeof(BinnedColumn) + sizeof(Bundle) + BUCKET_ROOM * sizeof(uint16_t))
        + most_cells(coded, wanted) * sizeof(int32_t),
    )
    bins.bundles = <Bundle*>(bins.columns + n_features)
    cdef uint16_t* bin_of = <uint16_t*>(bins.bundles + n_features)
    bins.last_keys, bins.n_cells = <int32_t*>(bin_of + n_features * BUCKET_ROOM), 0
    for index in range(n_features):
        column = &bins.columns[index]
        column.first_cell, column.n_bins = bins.n_cells + 1, 0
        if coded.features[index].first_code < 0:
            bins.last_keys[bins.n_cells] = -1  # an empty cell comes first
            column.n_bins = choose_column_bins(
                coded, &coded.features[index], wanted, bin_of + index * BUCKET_ROOM,
                bins.last_keys + column.first_cell,
            )
            bins.n_cells += 1 + column.n_bins
    bundle_columns(bins, n_features)
    cdef uint16_t* cells = <uint16_t*>reserve(
        &bins.row_memory, <size_t>coded.n_rows * bins.n_bundles * sizeof(uint16_t)
    )
    while start < coded.n_rows:
        poll(cancelled)
        locate_rows(
            coded, bins, bin_of, start, min(<Py_ssize_t>BLOCK_ROWS, coded.n_rows - start),
            cells + start * bins.n_bundles,
        )
        start += BLOCK_ROWS
    bins.cells_by_row = cells
    return 0
