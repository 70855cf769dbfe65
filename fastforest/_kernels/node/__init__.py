"""The node being split: the shared state, its statistics, its drawn features and their keys."""
