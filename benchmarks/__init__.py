"""Benchmarks, run from a clone: `python -m benchmarks.race`, `.method` and `.report`."""
