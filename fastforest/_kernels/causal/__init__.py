"""The leaves of a causal forest, and the effects that are solved from them."""
