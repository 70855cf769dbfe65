"""Where `benchmarks.user_file` imports them from."""

from fastforest.cli.reading.training import Request, TrainingFile

__all__ = ["Request", "TrainingFile"]
