"""The training rows in each leaf, for kinds that need more than a leaf's mean."""
