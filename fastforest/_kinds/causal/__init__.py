"""The causal forest, which estimates how the effect of a treatment varies with the features."""
