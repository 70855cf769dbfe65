"""Sending rows down a forest, and combining the trees' answers."""
