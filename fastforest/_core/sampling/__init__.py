"""Which rows each tree gets."""
