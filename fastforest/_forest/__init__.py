"""The forest as plain arrays: sampling, growing on threads, and aggregation."""
