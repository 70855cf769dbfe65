"""The NumPy twins of the structs and enums in nodes.pxd, orders.pxd and search/state.pxd."""

import numpy as np

NODE = np.dtype([("threshold", "<f4"), ("feature", "<u4"), ("children", "<i4", (2,))])
EXACT_THRESHOLD = np.dtype([("node", "<i8"), ("value", "<f8"), ("residual", "<f8")])
ORDER = np.dtype([("column", "<i4"), ("size", "<i4"), ("stand_in", "<i4")])

FEATURE_MASK = (1 << 24) - 1
REORDERED_FLAG = 1 << 29
EXACT_FLAG = 1 << 30
MISSING_RIGHT_FLAG = 1 << 31

SQUARED, DEVIANCE, ABSOLUTE = range(3)
