"""Runs a peer that is written in R, with arrays in and out."""

import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.harness import BenchmarkError

# Each array is a file of doubles: its number of axes, its shape, and its values by column.
FRAME = """
for (name in list.files("in")) {{
  path <- file.path("in", name)
  data <- readBin(path, "double", file.size(path) / 8)
  values <- data[-(1:(1 + data[1]))]
  assign(name, if (data[1] > 1) array(values, data[2:(1 + data[1])]) else values)
}}
seconds <- function(code) {{
  start <- Sys.time()
  force(code)
  as.double(Sys.time() - start, units = "secs")
}}
results <- {{
{script}
}}
for (name in names(results)) {{
  values <- results[[name]]
  shape <- if (is.null(dim(values))) length(values)[length(values) != 1] else dim(values)
  writeBin(as.double(c(length(shape), shape, values)), file.path("out", name))
}}
"""


def run_r(
    script: str, inputs: Mapping[str, ArrayLike], packages: Sequence[str] = ()
) -> dict[str, np.ndarray]:
    """Runs `script` in a new R process, with the `packages` loaded and the `inputs` as variables.

    Its last expression is a named list of numbers, vectors or matrices, which is returned.
    It can time a call with `seconds(model <- fit(...))`.
    """
    advice = "micromamba install -c conda-forge r-base " + " ".join(f"r-{p}" for p in packages)
    if (program := shutil.which("Rscript")) is None:
        raise BenchmarkError(f"Rscript is not on PATH: `{advice.strip()}` installs it")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in").mkdir()
        (folder / "out").mkdir()
        for variable, values in inputs.items():
            array = np.asarray(values, float)
            np.r_[array.ndim, array.shape, array.ravel("F")].tofile(folder / "in" / variable)
        loading = "".join(f"library({package})\n" for package in packages)
        (folder / "run.R").write_text(loading + FRAME.format(script=script), encoding="utf-8")
        run = subprocess.run([program, "run.R"], cwd=folder, capture_output=True, text=True)
        if run.returncode:
            hint = f" (`{advice}` installs it)" if "Error in library(" in run.stderr else ""
            raise BenchmarkError(f"R failed: {' '.join(run.stderr.split())[-500:]}{hint}")
        return {path.name: _read_array(path) for path in (folder / "out").iterdir()}


def r_versions(packages: Sequence[str]) -> dict[str, str]:
    """The version of each package, to go in a result's `versions` or its note."""
    parts = ", ".join(f'{name} = unlist(packageVersion("{name}"))' for name in packages)
    found = run_r(f"list({parts})", {}, packages)
    return {name: ".".join(f"{part:.0f}" for part in found[name]) for name in packages}


def _read_array(path: Path) -> np.ndarray:
    data = np.fromfile(path)
    start = 1 + int(data[0])
    return data[start:].reshape(data[1:start].astype(int), order="F")
