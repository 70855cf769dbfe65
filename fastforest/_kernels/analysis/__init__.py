"""Passes over fitted trees: checks, structure, SHAP, permutations and proximities."""
