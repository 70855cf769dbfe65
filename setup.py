"""Builds the kernels: one abi3 wheel, with the hot modules once for each instruction set."""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("fastforest/_kernels")
PER_INSTRUCTION_SET = {"grow/growth", "predict/routing", "analysis/shapley", "mates/blocks"}
PLATFORM = sysconfig.get_platform()
WINDOWS = PLATFORM.startswith("win")
COMPILER = os.environ.get("CC") or sysconfig.get_config_var("CC") or "cl"
MSVC = WINDOWS and Path(COMPILER.strip('"')).stem.lower() in ("cl", "clang-cl")
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")  # free threading has none

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "cpow": True,
    "auto_pickle": False,
    "freethreading_compatible": True,  # threads share only what the kernels use without the GIL
}


def is_gcc() -> bool:
    """Asks the compiler, because `cc` and even `gcc` may be Clang."""
    command = [*shlex.split(COMPILER, posix=os.name != "nt"), "-dM", "-E", "-x", "c", "-"]
    try:
        macros = subprocess.run(command, input=b"", capture_output=True, check=False).stdout
    except OSError:  # an sdist needs no compiler, and a build says that it is missing
        return False
    return b"__GNUC__" in macros and b"__clang__" not in macros


GCC = not MSVC and is_gcc()
LINK_FLAGS: list[str] = []
if MSVC:
    FLAGS = ["/O2", "/fp:precise"]
else:
    # Fused multiply-adds would round differently from one build to another.
    FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno"]
    FLAGS += ["-fno-strict-aliasing"]
    if GCC:
        FLAGS += ["-fno-tree-loop-distribute-patterns"]  # it clears four vectors with a memset
    if WINDOWS:
        # Python's headers define MS_WIN64 only for MSVC, and users have no DLL of MinGW's.
        FLAGS += ["-DMS_WIN64", "-DNDEBUG", "-fwrapv"]
        LINK_FLAGS += ["-static-libgcc"]
FLAGS += os.environ.get("FASTFOREST_CFLAGS", "").split()

INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
if PLATFORM.endswith(("x86_64", "amd64")) and sys.maxsize > 2**32 and not MSVC:
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mbmi", "-mbmi2", "-mpopcnt"]
    if WINDOWS and GCC:
        # GCC spills 32-byte vectors with aligned moves, to a stack that Windows aligns to 16.
        INSTRUCTION_SETS["avx2"] += ["-Wa,-muse-unaligned-vector-move"]


def extensions(stems: set[str], build: str = "") -> list[Extension]:
    modules = [
        Extension(
            f"fastforest._kernels.{stem}_{build}".rstrip("_").replace("/", "."),
            [str(KERNELS / f"{stem}.pyx")],
            include_dirs=[str(KERNELS / "base")],
            depends=[str(KERNELS / "base/lanes.h")],
            define_macros=[("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else [],
            py_limited_api=STABLE_ABI,
            extra_compile_args=FLAGS + INSTRUCTION_SETS.get(build, []),
            extra_link_args=LINK_FLAGS,
            # With MinGW, setuptools names one version's DLL. The stable ABI's must come before it.
            libraries=["python3"] if WINDOWS and STABLE_ABI and not MSVC else [],
        )
        for stem in sorted(stems)
    ]
    return cythonize(modules, build_dir=f"build/cython/{build}", compiler_directives=DIRECTIVES)


modules = [each for name in INSTRUCTION_SETS for each in extensions(PER_INSTRUCTION_SET, name)]
stems = {f"{path.parent.name}/{path.stem}" for path in KERNELS.glob("*/*.pyx")}
modules += extensions(stems - PER_INSTRUCTION_SET)

options: dict[str, dict[str, object]] = {"build_ext": {"parallel": True}}
if STABLE_ABI:
    options["bdist_wheel"] = {"py_limited_api": "cp311"}
if os.name == "nt" and not MSVC:
    options["build_ext"]["compiler"] = "mingw32"

setup(ext_modules=modules, options=options)
