"""The command line: `fastforest fit`, `predict`, `evaluate` and `show`."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from fastforest.cli.arguments import parse_arguments
from fastforest.cli.messages import printable

# As shells report a process that these signals ended.
INTERRUPTED, PIPE_CLOSED, TERMINATED = 130, 141, 143
READERS = ("dateutil", "pyarrow", "python_calamine")


class _WithoutPandas:
    """pyarrow imports pandas where it can, which takes longer than all of a small command."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("This command does without pandas.", name=name)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and gives its exit status. An error is one line on standard error."""
    options = parse_arguments(arguments)
    if arguments is None and options.command != "fit":  # so the process is ours alone
        sys.meta_path.insert(0, _WithoutPandas())
    # Unwinding, unlike the default action, removes a half-written file.
    on_terminate = signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))
    # pyarrow prints a traceback for a ragged row that it cannot decode, and then reports the row.
    on_unraisable = sys.unraisablehook
    sys.unraisablehook = lambda info: (
        None if info.exc_type is UnicodeDecodeError else on_unraisable(info)
    )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_: _tell("warning", message)
            import_module(f"{__name__}.commands.{options.command}").run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return PIPE_CLOSED
    except (ImportError, MemoryError, NotImplementedError, OSError, ValueError) as error:
        _tell("error", _explain(error))
        return 1
    finally:
        signal.signal(signal.SIGTERM, on_terminate)
        sys.unraisablehook = on_unraisable
    return 0


def _explain(error: Exception) -> object:
    if isinstance(error, ImportError) and (error.name or "").startswith(READERS):
        return f'Reading files needs {error.name}. Run `pip install ".[cli]"` in a clone.'
    if isinstance(error, MemoryError):
        return "Out of memory. Fit smaller trees, with --max-samples or --min-samples-leaf."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return error


def _tell(kind: str, message: object) -> None:
    print(f"fastforest: {kind}: {printable(' '.join(str(message).splitlines()))}", file=sys.stderr)
