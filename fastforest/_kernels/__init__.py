"""The compiled kernels. `growth` and `routing` are the best builds that this processor runs."""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

try:
    from .base.arrays import HAS_AVX2
except ModuleNotFoundError as error:
    if error.name != f"{__name__}.base.arrays":
        raise
    raise ImportError(
        "fastforest's compiled kernels are missing: this is a checkout that has not been built. "
        "Run `pip install -e .` in it or, if it is installed already, start Python elsewhere."
    ) from None

# A processor with AVX2 may have no build for it: MSVC and macOS's universal builds make none.
RUNS_AVX2 = HAS_AVX2 and find_spec(f"{__name__}.grow.growth_avx2") is not None
BUILDS = ("baseline", "avx2") if RUNS_AVX2 else ("baseline",)
BUILD = os.environ.get("FASTFOREST_BUILD") or BUILDS[-1]
if BUILD not in BUILDS:
    raise ImportError(
        f"FASTFOREST_BUILD is {BUILD!r}; this installation runs {' and '.join(BUILDS)}"
    )


def chosen_build(kernel: str) -> ModuleType:
    """A kernel that is compiled once for each instruction set."""
    return import_module(f"{__name__}.{kernel}_{BUILD}")


if TYPE_CHECKING:
    from .grow import growth
    from .predict import routing
else:
    growth, routing = chosen_build("grow.growth"), chosen_build("predict.routing")

__all__ = ["BUILD", "BUILDS", "chosen_build", "growth", "routing"]
