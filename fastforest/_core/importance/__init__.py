"""Importances that need the training data as well as the trees."""
