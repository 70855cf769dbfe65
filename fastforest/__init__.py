"""Random forests with exact splits at histogram speed."""
