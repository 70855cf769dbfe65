"""Routing: header-only Cython, compiled into the routing module."""
