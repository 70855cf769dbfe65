"""Saving and pickling."""


class Persistent:
    pass
