"""Leaf mates, the training rows that share a leaf with a query, and what is read from them."""
