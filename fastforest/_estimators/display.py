"""What a notebook shows."""


class Displayed:
    pass
