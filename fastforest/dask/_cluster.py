"""Runs tasks that share some data of the client's, whichever workers come and go."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

from distributed import Client, Future, as_completed

MOST_SENDINGS = 5
"""Data that is lost this often is likely what ends the workers."""


@dataclass(frozen=True)
class Cluster:
    client: Client

    def workers(self) -> dict[str, dict[str, Any]]:
        """By address. Like any Dask job, it waits while there are none."""
        while not (workers := self.client.scheduler_info(n_workers=-1)["workers"]):
            self.client.wait_for_workers(1)
        return workers

    def submit_near(self, worker: str, task: Callable[..., Any], *arguments: Any) -> Future:
        """Starts the task on that worker, unless it is gone or another one falls idle."""
        return self.client.submit(
            task, *arguments, workers=[worker], allow_other_workers=True, pure=False
        )

    def run(
        self, shared: object, n_tasks: int, submit: Callable[[Future, list[int]], Sequence[Future]]
    ) -> Iterator[tuple[int, Any]]:
        """Each task's index and result as it ends. `submit(sent, indices)` starts those tasks.

        `shared` goes to one worker, and the others fetch it from there: a broadcast would stall
        on a worker that dies. Dask computes a lost result again, but cancels what needs
        scattered data whose last copy is lost. It is then sent again, for the tasks that are left.
        """
        left, first_workers = set(range(n_tasks)), self.workers().keys()
        for _ in range(MOST_SENDINGS):
            self.workers()
            try:
                (sent,) = self.client.scatter([shared], hash=False)
            except OSError as error:  # a worker went while it was being sent the data
                last_error: Exception = error
                continue
            try:
                running = dict(zip(submit(sent, sorted(left)), sorted(left), strict=True))
                for future in as_completed(running, loop=self.client.loop):
                    result, index = future.result(), running.pop(future)
                    future.release()
                    left.remove(index)
                    yield index, result
                return
            except CancelledError as error:
                last_error = error
            finally:
                self.client.cancel(sent)  # and so every task that needs it
        if isinstance(last_error, CancelledError) and first_workers <= self.workers().keys():
            raise RuntimeError(
                f"Dask cancelled the tasks, though no worker was lost: {last_error} If the data "
                "is persisted, see whether it can still be computed, or pass it unpersisted."
            ) from last_error
        raise RuntimeError(
            f"The workers lost the data {MOST_SENDINGS} times. See whether they run out of memory."
        ) from last_error
