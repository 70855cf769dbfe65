"""Fits a forest on a table that comes in batches, holding only the rows that its trees draw.

One pass summarizes the batches. Each further one collects the rows of a group of trees, as many as
memory allows. The bags are those of a fit in memory, and so are the trees.
"""

from fastforest._streaming.stream import fit_batches

__all__ = ["fit_batches"]
