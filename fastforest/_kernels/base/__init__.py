"""What every kernel uses: memory, vector lanes, sorting, nodes and tables."""
