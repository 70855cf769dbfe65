"""Turning each column's values into ranks, once for a whole forest."""
