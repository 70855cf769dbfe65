"""The tables that the benchmarks run on."""
