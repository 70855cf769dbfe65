"""The libraries that are raced, and how each is measured."""
