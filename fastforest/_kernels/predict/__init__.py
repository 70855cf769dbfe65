"""Sending rows down fitted trees, and finding their leaf mates."""
