"""Scores predictions with a user's metric, or one of scikit-learn's scorers."""
