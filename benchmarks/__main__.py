"""Run a benchmark by its name: `python -m benchmarks NAME --help` shows its flags."""

import argparse
import ast
import importlib
import sys
from pathlib import Path

from benchmarks.harness import ROOT, run_script

FOLDER = Path(__file__).resolve().parent


def commands() -> dict[str, Path]:
    """The source file of each command. A new module in `cases/` is a new command."""
    cases = {path.stem: path for path in sorted(FOLDER.glob("cases/[!_]*.py"))}
    return {"race": FOLDER / "race.py", **cases, "report": FOLDER / "report" / "pages.py"}


def summary(path: Path) -> str:
    """The docstring's first line, read without importing peers that may not be installed."""
    docstring = ast.get_docstring(ast.parse(path.read_text(encoding="utf-8"))) or ""
    return docstring.partition("\n")[0]


def main() -> None:
    paths = commands()
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"{name:14}{summary(path)}" for name, path in paths.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", nargs="?", choices=paths, metavar="NAME", help="one of those below")
    name = parser.parse_args(sys.argv[1:2]).name
    if name is None:
        parser.print_help()
        return
    del sys.argv[0]  # The benchmark takes its name and its flags from what is left.
    module = ".".join(paths[name].relative_to(ROOT).with_suffix("").parts)
    importlib.import_module(module).main()


if __name__ == "__main__":
    run_script(main)
