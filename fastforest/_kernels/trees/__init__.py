"""Finished trees as the kernels read them: their nodes, and the side that a row takes."""
