"""One bag's trees, each of which mends what those before it left."""
from libc.stdint cimport int32_t, uint8_t

from ..base.arrays cimport address, optional_address
from .elementary cimport exponential, logarithm

import numpy as np

cdef double LEAST_PROBABILITY = 1e-30


cdef class Chain:
    """What the trees so far predict for every row, in the bag or out of it.

    `predictions` is rows x width, and changes in place. With `sizes`, the classes of each output,
    it holds probabilities, and `targets` the int32 column of each row's class in each output.
    Without, `targets` is rows x width of numbers. `is_out` marks the rows that are out of bag.
    """

    cdef Py_ssize_t n_rows, width, n_outputs
    cdef double* predictions
    cdef const double* numbers
    cdef const int32_t* columns
    cdef const int32_t* sizes
    cdef const double* weights
    cdef const uint8_t* is_out
    cdef object kept

    def __cinit__(self, predictions, targets, sizes, weights, is_out):
        self.kept = predictions, targets, sizes, weights, is_out
        self.n_rows, self.width = predictions.shape
        self.n_outputs = targets.shape[1]
        self.predictions = <double*>address(predictions, np.float64, self.n_rows * self.width)
        self.weights = <const double*>optional_address(weights, np.float64, self.n_rows)
        self.is_out = <const uint8_t*>address(is_out, np.bool_, self.n_rows)
        if sizes is None:
            self.numbers = <const double*>address(targets, np.float64, self.n_rows * self.width)
            return
        self.sizes = <const int32_t*>address(sizes, np.int32, self.n_outputs)
        self.columns = <const int32_t*>address(targets, np.int32, self.n_rows * self.n_outputs)
        if sizes.min() < 1 or sizes.sum() != self.width or not (
            0 <= targets.min() <= targets.max() < self.width
        ):
            raise ValueError("the classes do not fit the predictions")

    def project_residuals(self, directions, out):
        """Writes each row's residuals along `directions`, count x width, to rows x count."""
        cdef Py_ssize_t count = len(directions), width = self.width, row, j, k
        cdef const double* first = <const double*>address(directions, np.float64, count * width)
        cdef double* results = <double*>address(out, np.float64, self.n_rows * count)
        cdef const double* along
        cdef double total
        with nogil:
            for row in range(self.n_rows):
                for j in range(count):
                    along, total = first + j * width, 0
                    for k in range(width):
                        total -= along[k] * self.predictions[row * width + k]
                    for k in range(self.n_outputs):
                        if self.columns:
                            total += along[self.columns[row * self.n_outputs + k]]
                        else:
                            total += along[k] * self.numbers[row * width + k]
                    results[row * count + j] = total

    def leaf_sums(self, leaves, Py_ssize_t n_leaves):
        """Leaves x width, over the bag: the residuals, and the second derivatives of the loss."""
        cdef const int32_t* leaf = self.checked_leaves(leaves, n_leaves)
        cdef Py_ssize_t width = self.width, row, k, at
        sums = np.zeros((2, n_leaves, width))
        cdef double* residuals = <double*>address(sums, np.float64, sums.size)
        cdef double* curvatures = residuals + n_leaves * width
        cdef const double* predicted
        cdef double weight
        with nogil:
            for row in range(self.n_rows):
                weight = self.weights[row] if self.weights else 1
                weight *= 1 - self.is_out[row]  # a branch would be mispredicted
                predicted, at = self.predictions + row * width, leaf[row] * width
                if self.columns == NULL:
                    for k in range(width):
                        residuals[at + k] += weight * (self.numbers[row * width + k] - predicted[k])
                        curvatures[at + k] += weight
                    continue
                for k in range(width):
                    residuals[at + k] -= weight * predicted[k]
                    curvatures[at + k] += weight * predicted[k] * (1 - predicted[k])
                for k in range(self.n_outputs):
                    residuals[at + self.columns[row * self.n_outputs + k]] += weight
        return sums

    def add_tree(self, leaves, values):
        """Adds leaves x width of `values`: to the numbers, or to the classes' logits."""
        cdef const int32_t* leaf = self.checked_leaves(leaves, len(values))
        cdef Py_ssize_t width = self.width, size = len(values) * width, row, k
        values = values.copy()
        cdef double* steps = <double*>address(values, np.float64, size)
        with nogil:
            if self.columns == NULL:
                for row in range(self.n_rows):
                    for k in range(width):
                        self.predictions[row * width + k] += steps[leaf[row] * width + k]
            else:
                for k in range(size):  # so that no row needs an exponential of its own
                    steps[k] = exponential(steps[k])
                for row in range(self.n_rows):
                    self.tilt(self.predictions + row * width, steps + leaf[row] * width)

    cdef inline void tilt(self, double* probabilities, const double* factors) noexcept nogil:
        """Multiplies one row's probabilities, and makes each output's add up to 1 again."""
        cdef Py_ssize_t output, k
        cdef double total
        for output in range(self.n_outputs):
            total = 0
            for k in range(self.sizes[output]):
                total += probabilities[k] * factors[k]
            total = 1 / total
            for k in range(self.sizes[output]):
                probabilities[k] = max(probabilities[k] * factors[k] * total, LEAST_PROBABILITY)
            probabilities += self.sizes[output]
            factors += self.sizes[output]

    def loss(self, rows, weights):
        """The sum of these int32 rows' squared errors or log losses, with all rows' `weights`."""
        cdef const double* counted = <const double*>address(weights, np.float64, self.n_rows)
        cdef Py_ssize_t count = len(rows), i, row, k
        cdef const int32_t* ids = self.checked_ids(rows, count, self.n_rows)
        cdef const double* predicted
        cdef double total = 0, loss
        with nogil:
            for i in range(count):
                row, loss = ids[i], 0
                predicted = self.predictions + row * self.width
                for k in range(self.n_outputs):
                    if self.columns:
                        loss -= logarithm(predicted[self.columns[row * self.n_outputs + k]])
                    else:
                        loss += (self.numbers[row * self.width + k] - predicted[k]) ** 2
                total += counted[row] * loss
        return total

    cdef const int32_t* checked_leaves(self, leaves, Py_ssize_t n_leaves) except NULL:
        return self.checked_ids(leaves, self.n_rows, n_leaves)

    cdef const int32_t* checked_ids(self, array, Py_ssize_t count, Py_ssize_t limit) except NULL:
        cdef const int32_t* ids = <const int32_t*>address(array, np.int32, count)
        if array.view(np.uint32).max() >= limit:
            raise IndexError("no such row or leaf")
        return ids
