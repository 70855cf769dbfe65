"""A call in a process of its own, so that no measurement disturbs the next."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import Any, TypeVar
from unittest import mock

from benchmarks.harness.errors import BenchmarkError, first_line

Value = TypeVar("Value")


def in_fresh_process(
    function: Callable[..., Value], *arguments: Any, environment: Mapping[str, str] | None = None
) -> Value:
    """Call a module-level function in a new interpreter. Any failure is a BenchmarkError."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,))
    with mock.patch.dict(os.environ, environment or {}):
        process.start()
    theirs.close()
    try:
        ours.send((function, arguments))
        failure, value = ours.recv()
    except (EOFError, ConnectionError):
        process.join()
        raise BenchmarkError(f"the process died with exit code {process.exitcode}") from None
    finally:
        # Freeing a large forest node by node takes seconds that nobody needs to wait for.
        process.kill()
        process.join()
        ours.close()
    if failure:
        raise BenchmarkError(failure)
    return value


def _serve(connection: Connection) -> None:
    try:
        function, arguments = connection.recv()
        reply = None, function(*arguments)
    except KeyboardInterrupt:
        return
    except Exception as error:
        kind = "" if isinstance(error, BenchmarkError) else f"{type(error).__name__}: "
        reply = kind + first_line(error), None
    sys.stdout.flush()
    connection.send(reply)
