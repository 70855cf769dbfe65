"""The progress bar of a fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock

OnTree = Callable[[], object] | None


@contextmanager
def progress_bar(n_trees: int | None, verbose: int) -> Iterator[OnTree]:
    """Gives what to call, from any thread, as each tree is done; or None if not `verbose`."""
    if not verbose:
        yield None
        return
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # its monitor thread would outlive the fit

    turn = Lock()
    with Bar(total=n_trees, desc="fastforest", unit="tree", smoothing=0) as bar:

        def advance() -> None:
            with turn:
                bar.update()

        yield advance
