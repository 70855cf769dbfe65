"""Faults that the user can mend, told in one line."""

import sys
from collections.abc import Callable

INSTALL_EXTRA = 'run `pip install -e ".[bench]"` in the clone'


class BenchmarkError(Exception):
    """A fault that the user can mend, told in one line."""


def run_script(main: Callable[[], None]) -> None:
    """Run a script's `main`, turning foreseeable faults into one line and a non-zero exit."""
    try:
        main()
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error}: {INSTALL_EXTRA}")
    except KeyboardInterrupt:
        sys.exit(130)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or "no message"
