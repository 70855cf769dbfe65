"""Draws a node's features. They depend on its seed alone, not on the order nodes are grown in."""
from libc.stdint cimport int32_t, uint32_t, uint64_t

from ..base.hashing cimport next_below, substream
from .state cimport Range, Workspace

cdef enum:
    MAX_BATCH = 32  # features searched together: one bit each

cdef struct Draws:
    uint64_t stream
    int32_t rotation  # -1, unless all features are drawn; see `open_draws`
    int32_t first, count  # the draws before this batch, and up to its end
    int32_t features[MAX_BATCH]
    uint32_t live  # a bit for each feature of the batch that is not known to be constant


cdef inline uint64_t child_seed(uint64_t seed, int side) noexcept nogil:
    return substream(~seed, -1 - side)


cdef inline void open_draws(const Workspace* work, Draws* draws) noexcept nogil:
    """If all features are drawn, their order only breaks ties, so a random rotation is enough."""
    cdef int32_t n_features = work.problem.rules.max_features_per_tree
    draws.stream, draws.count, draws.rotation = work.node.seed, 0, -1
    if work.problem.rules.max_features == n_features:
        draws.rotation = next_below(&draws.stream, n_features)


cdef inline void draw_batch(Workspace* work, Draws* draws, int32_t size) noexcept nogil:
    cdef int32_t* features = work.features
    cdef const Range* constant_in = work.constant_in
    cdef int32_t n_features = work.problem.rules.max_features_per_tree, first = draws.count
    cdef int32_t start = work.node.start, stop = start + work.node.size, i, at, feature
    cdef uint64_t stream = draws.stream
    cdef uint32_t live = 0
    for i in range(size):
        if draws.rotation >= 0:
            at = draws.rotation + first + i
            feature = features[at - n_features if at >= n_features else at]
        else:
            at = work.swaps[first + i] = first + i + next_below(&stream, n_features - first - i)
            feature = features[at]
            features[at], features[first + i] = features[first + i], feature
        draws.features[i] = feature
        live |= <uint32_t>(
            (constant_in[feature].start > start) | (constant_in[feature].stop < stop)
        ) << i
    if work.listed_by_rows:
        for i in range(size):
            live &= ~(<uint32_t>(work.heads[draws.features[i]] == 0) << i)
    draws.stream, draws.first, draws.count, draws.live = stream, first, first + size, live


cdef inline void close_draws(Workspace* work, const Draws* draws) noexcept nogil:
    """Puts the features back in the tree's order."""
    cdef int32_t* features = work.features
    cdef int32_t i = draws.count if draws.rotation < 0 else 0
    while i:
        i -= 1
        features[work.swaps[i]], features[i] = features[i], features[work.swaps[i]]


cdef inline void note_constant(Workspace* work, int32_t feature) noexcept nogil:
    """Records that a feature is constant in this node, so that its descendants skip it."""
    work.constant_in[feature] = Range(work.node.start, work.node.start + work.node.size)
