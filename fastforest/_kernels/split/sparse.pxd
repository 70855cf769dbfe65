"""Sparse columns: work follows the stored cells, and the zeros are whatever is left."""
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from ..base.lanes cimport padded
from ..base.memory cimport extend
from ..base.sorting cimport index_of, item, key_of, sort_items
from ..encoding.ranks cimport Coded, Entry
from ..node.state cimport NONE, ROWS, SUMS, WEIGHT, Candidate, NodeStats, Workspace, borrow_items
from .random_cuts cimport draw_cut
from .scan cimport Scan, add_row, open_scan, scan_items

cdef enum:
    ROW_COST = 3  # listing a cell from its row costs this many tests of a cell in a column

cdef struct CellLink:  # a stored cell of the node, in a list for its feature
    uint64_t item
    int32_t previous  # counted from 1, so that 0 ends the list
    int32_t feature


cdef inline int list_node(Workspace* work) except -1 nogil:
    """Lists the node's cells by feature if that is cheaper than filtering the drawn columns."""
    cdef const Coded* coded = work.problem.coded
    cdef const NodeStats* node = &work.node
    cdef Py_ssize_t i, at, n_links = work.buffers.links.used // sizeof(CellLink)
    cdef CellLink* links = <CellLink*>work.buffers.links.data
    cdef int64_t first, last
    cdef Entry entry
    for i in range(n_links):
        work.heads[links[i].feature] = 0
    work.buffers.links.used = n_links = 0
    cdef double share = <double>node.size / coded.n_rows
    work.listed_by_rows = (
        ROW_COST * share < <double>work.problem.rules.max_features / coded.n_features
        and share * coded.row_starts[coded.n_rows] < 1 << 24
    )
    if not work.listed_by_rows:
        return 0
    for i in range(node.size):
        first, last = coded.row_starts[node.rows[i].id], coded.row_starts[node.rows[i].id + 1]
        links = <CellLink*>extend(&work.buffers.links, (last - first) * sizeof(CellLink))
        for at in range(last - first):
            entry = coded.by_row[first + at]
            links[at] = CellLink(item(entry.key, i), work.heads[entry.index], entry.index)
            n_links += 1
            work.heads[entry.index] = n_links
    return 0


cdef inline Py_ssize_t stored_cells(
    Workspace* work, Candidate* candidate, uint64_t** out
) except -1 nogil:
    """Sets the candidate's range and lists its stored cells, sorted unless `listed_by_rows`."""
    cdef const Coded* coded = work.problem.coded
    cdef const int32_t* positions = work.tree.positions
    cdef const CellLink* links = <const CellLink*>work.buffers.links.data
    cdef uint32_t start = work.node.start, size = work.node.size, position
    cdef uint64_t* items = borrow_items(work, 2 * (<size_t>size + 1))
    cdef const int64_t* starts = coded.cells.starts + candidate.feature
    cdef Py_ssize_t count = 0, at
    if work.listed_by_rows:
        at = work.heads[candidate.feature]
        while at:
            items[count], at = links[at - 1].item, links[at - 1].previous
            count += 1
    else:
        for at in range(starts[0], starts[1]):
            position = positions[coded.by_column[at].index] - start
            items[count] = item(coded.by_column[at].key, position)
            count += position < size
    if count < size:
        candidate.low = candidate.high = coded.features[candidate.feature].zero_key
    for at in range(count):
        candidate.low = min(candidate.low, <int32_t>key_of(items[at]))
        candidate.high = max(candidate.high, <int32_t>key_of(items[at]))
    out[0] = items
    return count


cdef inline int expand_keys(Workspace* work, Candidate* candidate) except -1 nogil:
    """Fills the candidate's keys and range as `gather_keys` does."""
    cdef uint64_t* items
    cdef Py_ssize_t count = stored_cells(work, candidate, &items), size = work.node.size, i
    cdef int32_t* keys = candidate.keys
    cdef int32_t filler = candidate.low
    if count < size:
        filler = work.problem.coded.features[candidate.feature].zero_key
    for i in range(padded(size)):
        keys[i] = filler
    for i in range(count):
        keys[index_of(items[i])] = key_of(items[i])
    return 0


cdef inline int search_sparse(Workspace* work, Candidate* candidate) except -1 nogil:
    """Scans the cells below zero from the left, and those above it from the totals."""
    cdef const NodeStats* node = &work.node
    cdef int32_t zero = work.problem.coded.features[candidate.feature].zero_key, key
    cdef uint64_t* items
    cdef Py_ssize_t count = stored_cells(work, candidate, &items), below = 0, above = count, i
    cdef Scan scan
    candidate.keys = NULL
    if candidate.low == candidate.high:
        return 0
    if work.problem.rules.random_cuts:
        draw_cut(work, candidate, items, count)
        zero = candidate.cut + (zero > candidate.cut)
        for i in range(count):
            key = candidate.cut + (<int32_t>key_of(items[i]) > candidate.cut)
            items[i] = item(key, index_of(items[i]))
    if work.listed_by_rows:
        sort_items(items, items + count, count)
    while below < count and <int32_t>key_of(items[below]) < zero:
        below += 1
    open_scan(work, &scan)
    scan_items(work, &scan, candidate, items, below, NONE)
    scan.running[WEIGHT], scan.running[ROWS] = node.weight, node.size
    for i in range(node.n_sums):
        scan.running[SUMS + i] = node.totals[i]
    while above > below and <int32_t>key_of(items[above - 1]) > zero:
        above -= 1
        add_row(work, items[above], -1, scan.running)
    if above < count:
        scan_items(work, &scan, candidate, items + above, count - above, zero)
    return 0
