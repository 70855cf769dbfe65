"""Import takes the best build that exists and that the processor runs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import fastforest


def import_kernels(folder, left_out, build=""):
    """From a copy of the compiled modules alone, which is quicker than the whole package."""
    source = Path(fastforest.__file__).parent / "_kernels"
    ignore = shutil.ignore_patterns(*left_out)
    shutil.copytree(source, folder / "fastforest/_kernels", ignore=ignore)
    (folder / "fastforest/__init__.py").touch()
    code = "from fastforest._kernels import BUILD, BUILDS; print(*BUILDS, '->', BUILD)"
    environment = os.environ | {"FASTFOREST_BUILD": build, "PYTHONSAFEPATH": ""}
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return (result.stdout + result.stderr).splitlines()[-1]


def test_an_installation_without_the_avx2_build_takes_the_baseline(tmp_path):
    assert import_kernels(tmp_path, ["*_avx2.*"]) == "baseline -> baseline"


def test_asking_for_a_build_that_is_not_there_names_those_that_are(tmp_path):
    message = import_kernels(tmp_path, ["*_avx2.*"], build="avx2")
    assert message == "ImportError: FASTFOREST_BUILD is 'avx2'; this installation runs baseline"


def test_avx2_is_detected_where_numpy_detects_it():
    from numpy._core._multiarray_umath import __cpu_features__

    from fastforest._kernels import HAS_AVX2

    assert __cpu_features__["AVX2"] == bool(HAS_AVX2)
