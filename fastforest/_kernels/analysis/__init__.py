"""Passes over fitted trees: checks, structure, SHAP values and permutation importance."""
