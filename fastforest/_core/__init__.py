"""The engine that every kind of forest shares. It imports no scikit-learn."""
