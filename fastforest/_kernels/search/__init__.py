"""Split search: header-only Cython, compiled into the growth module."""
