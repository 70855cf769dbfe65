"""Forests that are grown in stages, each of which mends what those before it left."""
