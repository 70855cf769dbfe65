"""The search for a node's best split: header-only Cython, compiled into `grow.growth`."""
