"""Builds the kernels: one abi3 wheel, with the hot modules once for each instruction set."""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("fastforest/_kernels")
PER_INSTRUCTION_SET = {"grow/growth", "predict/routing", "analysis/shapley"}
PLATFORM = sysconfig.get_platform()

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "cpow": True,
    "auto_pickle": False,
}

if PLATFORM.startswith("win"):
    FLAGS = ["/O2", "/fp:precise"]
else:
    # Fused multiply-adds would round differently from one build to another.
    FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno"]
    FLAGS += ["-fno-strict-aliasing"]
    if PLATFORM.startswith("linux") and "clang" not in os.environ.get("CC", ""):
        FLAGS += ["-fno-tree-loop-distribute-patterns"]  # it clears four vectors with a memset
FLAGS += os.environ.get("FASTFOREST_CFLAGS", "").split()

INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
if PLATFORM.endswith("x86_64"):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mbmi", "-mbmi2", "-mpopcnt"]


def extensions(stems: set[str], build: str = "") -> list[Extension]:
    modules = [
        Extension(
            f"fastforest._kernels.{stem}_{build}".rstrip("_").replace("/", "."),
            [str(KERNELS / f"{stem}.pyx")],
            include_dirs=[str(KERNELS / "base")],
            depends=[str(KERNELS / "base/lanes.h")],
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            py_limited_api=True,
            extra_compile_args=FLAGS + INSTRUCTION_SETS.get(build, []),
        )
        for stem in sorted(stems)
    ]
    return cythonize(modules, build_dir=f"build/cython/{build}", compiler_directives=DIRECTIVES)


modules = [each for name in INSTRUCTION_SETS for each in extensions(PER_INSTRUCTION_SET, name)]
stems = {f"{path.parent.name}/{path.stem}" for path in KERNELS.glob("*/*.pyx")}
modules += extensions(stems - PER_INSTRUCTION_SET)

setup(
    ext_modules=modules,
    options={"bdist_wheel": {"py_limited_api": "cp311"}, "build_ext": {"parallel": True}},
)
