"""Rows in key order, one cut after each distinct key: the path that serves every case.

An item's index is its row's position in the node.
"""
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ..base.arrays cimport poll
from ..base.lanes cimport PADDING, WIDE_LANES, doubles, lane, prefetch
from ..base.memory cimport reserve
from ..base.sorting cimport index_of, item, key_of, sort_items
from ..node.state cimport (
    NONE, ROWS, SQUARED, SUMS, WEIGHT, Candidate, NodeStats, Row, Workspace, borrow_items,
    deviation, drawn_weight, weight_of,
)
from .criteria cimport DOUBLE_TIE_BITS, Strides, first_best_cut, offer_cut, score_cuts

cdef enum:
    SCAN_ITEMS = 128  # scored at a time
    STRIDE = SCAN_ITEMS + PADDING  # of the table
    SCREENED_CLASSES = 3  # with this many or more, `could_win` costs less than scoring the cut

# Running sums over the classes, which give a cut's Gini gain in constant time. Scoring only the
# cuts that pass fits 100 classes 2.0x as fast, a sparse table of 20 1.3x, and 10 classes 1.08x.
cdef struct Screen:
    double left_by_left, left_by_total, total_by_total

cdef struct Scan:
    double* running  # the sums left of the next row, laid out as a column of a table
    double* right_running
    double* left
    double* right
    double* gains
    Py_ssize_t height


cdef inline int open_scan(Workspace* work, Scan* scan) except -1 nogil:
    """Starts with nothing on the left."""
    scan.height = SUMS + work.node.n_sums
    scan.gains = <double*>reserve(
        &work.buffers.scan, (2 * scan.height + 1) * (STRIDE + 1) * sizeof(double)
    )
    scan.left = scan.gains + STRIDE
    scan.right = scan.left + scan.height * STRIDE
    scan.running = scan.right + scan.height * STRIDE
    scan.right_running = scan.running + scan.height
    memset(scan.running, 0, scan.height * sizeof(double))
    return 0


cdef inline void add_row(
    const Workspace* work, uint64_t row_item, double sign, double* sums
) noexcept nogil:
    cdef const Row* row = &work.node.rows[index_of(row_item)]
    cdef double weight = sign * weight_of(work, row)
    cdef int output
    sums[WEIGHT] += weight
    sums[ROWS] += sign
    if work.node.has_labels:
        sums[SUMS + work.node.sum_of_label[row.tag]] += weight
    else:
        for output in range(work.node.n_sums):
            sums[SUMS + output] += weight * deviation(work, row, output)


cdef inline Screen open_screen(const NodeStats* node, const double* sums) noexcept nogil:
    cdef Screen screen = Screen(0, 0, 0)
    cdef int index
    for index in range(node.n_sums):
        screen.left_by_left += sums[SUMS + index] * sums[SUMS + index]
        screen.left_by_total += sums[SUMS + index] * node.totals[index]
        screen.total_by_total += node.totals[index] * node.totals[index]
    return screen


cdef inline void move_left(
    const NodeStats* node, Screen* screen, uint64_t row_item, const double* sums
) noexcept nogil:
    cdef const Row* row = &node.rows[index_of(row_item)]
    cdef int index = node.sum_of_label[row.tag]
    screen.left_by_left += row.value * (2 * sums[SUMS + index] + row.value)
    screen.left_by_total += row.value * node.totals[index]


cdef inline bint could_win(const Workspace* work, const Screen* screen, double left) noexcept nogil:
    """Whether the gain may reach the best. The formula cancels, so rounding is allowed for."""
    cdef double weight = work.node.weight
    cdef double squares = weight**2 * screen.left_by_left + left**2 * screen.total_by_total
    return squares * (1 + 1e-9) - 2 * weight * left * screen.left_by_total >= (
        work.best.floor * left * (weight - left)
    )


cdef inline void store_cut(
    const Scan* scan, const double* sums, double* table, Py_ssize_t cut
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(scan.height):
        table[row * STRIDE + cut] = sums[row]


cdef inline bint ends_key(const uint64_t* items, Py_ssize_t i, Py_ssize_t count) noexcept nogil:
    return (i + 1 == count) | (key_of(items[i]) != key_of(items[min(i + 1, count - 1)]))


cdef inline Py_ssize_t list_single_sums(
    const Workspace* work, const Scan* scan, const uint64_t* items, Py_ssize_t start,
    Py_ssize_t stop, Py_ssize_t count, int32_t* keys, Py_ssize_t n_cuts,
) noexcept nogil:
    """`add_row` and `store_cut` for a gain that needs one sum: in registers, and with no branch."""
    cdef const NodeStats* node = &work.node
    cdef const Row* rows = node.rows
    cdef const Row* row
    cdef const double* weights = work.tree.weights
    cdef double* left = scan.left
    cdef double weight = scan.running[WEIGHT], n_rows = scan.running[ROWS]
    cdef double total = scan.running[SUMS], own
    cdef double origin = node.origins[0], scale = node.scale, centre = node.centres[0]
    cdef bint has_labels = node.has_labels
    cdef uint32_t label = rows.tag
    cdef Py_ssize_t i
    for i in range(start, stop):
        row = &rows[index_of(items[i])]
        own = row.value if has_labels else drawn_weight(weights, row)
        if has_labels:
            total += own * <int>(row.tag == label)
        else:
            total += own * ((row.value - origin) * scale - centre)
        weight, n_rows = weight + own, n_rows + 1
        left[WEIGHT * STRIDE + n_cuts], left[ROWS * STRIDE + n_cuts] = weight, n_rows
        left[SUMS * STRIDE + n_cuts], keys[n_cuts] = total, key_of(items[i])
        n_cuts += ends_key(items, i, count)
    scan.running[WEIGHT], scan.running[ROWS], scan.running[SUMS] = weight, n_rows, total
    return n_cuts


cdef inline void score_scan(
    Workspace* work, const Scan* scan, const Candidate* candidate, const int32_t* keys,
    Py_ssize_t n_cuts,
) noexcept nogil:
    cdef Py_ssize_t stride = STRIDE // WIDE_LANES, row, at
    cdef doubles* right = <doubles*>scan.right if work.node.two_sided else NULL
    cdef doubles* gains = <doubles*>scan.gains
    for row in range(scan.height):  # cuts with an empty side fill the last vector
        memset(scan.left + row * STRIDE + n_cuts, 0, WIDE_LANES * sizeof(double))
        if right != NULL:
            memset(scan.right + row * STRIDE + n_cuts, 0, WIDE_LANES * sizeof(double))
    cdef doubles top = score_cuts(
        &work.node, <doubles*>scan.left, right, Strides(stride, stride),
        (n_cuts + WIDE_LANES - 1) // WIDE_LANES, gains,
    )
    at = first_best_cut(work, gains, top)
    if at >= 0:
        offer_cut(work, candidate, keys[at], lane(gains, at), DOUBLE_TIE_BITS)


cdef inline int scan_items(
    Workspace* work, const Scan* scan, const Candidate* candidate, const uint64_t* items,
    Py_ssize_t count, int32_t key_before,
) except -1 nogil:
    """Adds sorted items to the left sums, scoring each cut.

    Unless `key_before` is NONE, the cut ahead of the first item is scored too. A two-sided node
    must pass all its rows at once.
    """
    cdef int32_t keys[SCAN_ITEMS + 1]
    cdef Py_ssize_t start = 0, stop, i, n_cuts = 0
    cdef double* checkpoints = NULL
    cdef bint screens = work.node.has_labels and work.node.criterion == SQUARED and (
        work.node.n_scored >= SCREENED_CLASSES and not work.node.two_sided
    )
    cdef Screen screen
    if screens:
        screen = open_screen(&work.node, scan.running)
    if work.node.two_sided:
        checkpoints = sum_backwards(work, scan, items, count)
    if key_before != NONE:
        store_cut(scan, scan.running, scan.left, 0)
        keys[0], n_cuts = key_before, 1
    while start < count or n_cuts:
        poll(work.problem.cancelled)
        stop = min(count, start + SCAN_ITEMS)
        for i in range(stop, min(count, stop + SCAN_ITEMS)):
            prefetch(&work.node.rows[index_of(items[i])])
        if work.node.n_scored == 1 and checkpoints == NULL:
            n_cuts = list_single_sums(work, scan, items, start, stop, count, keys, n_cuts)
            start = stop
        for i in range(start, stop):
            if screens:
                move_left(&work.node, &screen, items[i], scan.running)
            add_row(work, items[i], 1, scan.running)
            if ends_key(items, i, count) and (
                not screens or could_win(work, &screen, scan.running[WEIGHT])
            ):
                store_cut(scan, scan.running, scan.left, n_cuts)
                keys[n_cuts] = key_of(items[i])
                n_cuts += 1
        if checkpoints != NULL:
            store_right_sums(
                work, scan, checkpoints + start // SCAN_ITEMS * scan.height, items, start, stop,
                count, n_cuts,
            )
        if n_cuts:
            score_scan(work, scan, candidate, keys, n_cuts)
        start, n_cuts = stop, 0
    return 0


cdef inline double* sum_backwards(
    Workspace* work, const Scan* scan, const uint64_t* items, Py_ssize_t count
) except NULL nogil:
    """For each stretch of SCAN_ITEMS, the sums of the items after it."""
    cdef size_t size = scan.height * sizeof(double)
    cdef double* checkpoints = <double*>reserve(
        &work.buffers.checkpoints, (count // SCAN_ITEMS + 1) * size
    )
    cdef Py_ssize_t i
    memset(scan.right_running, 0, size)
    for i in range(count - 1, -1, -1):
        if i + 1 == count or (i + 1) % SCAN_ITEMS == 0:
            memcpy(checkpoints + i // SCAN_ITEMS * scan.height, scan.right_running, size)
        add_row(work, items[i], 1, scan.right_running)
    return checkpoints


cdef inline void store_right_sums(
    const Workspace* work, const Scan* scan, double* sums, const uint64_t* items,
    Py_ssize_t start, Py_ssize_t stop, Py_ssize_t count, Py_ssize_t n_cuts,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(stop - 1, start - 1, -1):
        if ends_key(items, i, count):
            n_cuts -= 1
            store_cut(scan, sums, scan.right, n_cuts)
        add_row(work, items[i], 1, sums)


cdef inline uint64_t* sorted_rows(Workspace* work, const Candidate* candidate) except NULL nogil:
    cdef Py_ssize_t count = work.node.size, i
    cdef uint64_t* items = borrow_items(work, 2 * count)
    for i in range(count):
        items[i] = item(candidate.keys[i], i)
    sort_items(items, items + count, count)
    return items


cdef inline void offer_after(
    Workspace* work, const Candidate* candidate, const uint64_t* items, Py_ssize_t i, double gain,
    double lighter_side,
) noexcept nogil:
    """Offers the cut after one of the node's sorted rows, if the limits allow it."""
    cdef const NodeStats* node = &work.node
    if (gain >= work.best.floor) & (key_of(items[i]) != key_of(items[i + 1])):
        if lighter_side > node.least_weight and min(i + 1, node.size - i - 1) > node.least_rows:
            offer_cut(work, candidate, key_of(items[i]), gain, DOUBLE_TIE_BITS)


cdef inline int search_sorted(Workspace* work, const Candidate* candidate) except -1 nogil:
    cdef Scan scan
    open_scan(work, &scan)
    return scan_items(work, &scan, candidate, sorted_rows(work, candidate), work.node.size, NONE)
