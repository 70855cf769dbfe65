"""Tree growth: header-only Cython, compiled into the growth module."""
