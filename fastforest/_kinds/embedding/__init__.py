"""Totally random trees, whose leaves code each row as a sparse vector."""
