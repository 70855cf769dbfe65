"""Where `benchmarks.user_file` imports it from."""

from fastforest.cli.reading.files import open_source

__all__ = ["open_source"]
