"""The scikit-learn-facing classes: parameters in, fitted attributes out."""
