"""Users' frames, arrays and records as columns that no longer depend on their library."""
