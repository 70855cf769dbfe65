"""The structs and enums of the kernels, as Python and NumPy see them."""

import numpy as np

NODE = np.dtype([("threshold", "<f4"), ("feature", "<u4"), ("children", "<i4", (2,))])
COMPACT_NODE = np.dtype([("threshold", "<f4"), ("word", "<u4")])
EXACT_THRESHOLD = np.dtype([("node", "<i8"), ("value", "<f8"), ("residual", "<f8")])
ORDER = np.dtype([("column", "<i4"), ("size", "<i4"), ("stand_in", "<i4")])

FEATURE_MASK = (1 << 24) - 1
REORDERED_FLAG = 1 << 29
MISSING_RIGHT_FLAG = 1 << 31

SQUARED, DEVIANCE, ABSOLUTE = range(3)

RELABELERS = {"log_rank": (2, True), "causal": (2, False)}
"""In the order of `relabel`: each one's columns of data, and whether rows sort by the first."""
