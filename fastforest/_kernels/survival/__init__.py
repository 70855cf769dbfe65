"""Survival curves, from the steps of the leaves' hazards, and the concordance index."""
