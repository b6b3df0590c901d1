"""Where tasks run: on this process's threads, or on a Dask cluster."""

import contextlib
import math
import operator
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from ..parallel import map_in_order, worker_count
from ..validation import missing_library
from .blocks import process_budget, task_budget

#: Called with its number and the threads that it may use.
Task = Callable[[int, int], Any]


class Threads:
    """As many tasks at once as `budget` bytes allow, which share the cores."""

    def __init__(self, budget: int, n_jobs: int | None) -> None:
        self.budget, self.cores = budget, worker_count(n_jobs)

    def map(self, task: Task, count: int, task_bytes: int) -> Iterator[tuple[int, Any]]:
        """Each task's number and result."""
        together = max(1, min(self.cores, count, self.budget // task_bytes))
        threads = math.ceil(self.cores / together)
        return enumerate(map_in_order(lambda index: task(index, threads), range(count), together))


class Cluster:
    """The workers of a running scheduler, which repeats the tasks of any that dies."""

    def __init__(self, client: Any, memory: int | None, n_jobs: int | None) -> None:
        self.client, self.threads = client, n_jobs or 1
        if not client.nthreads():
            warnings.warn("waiting for a worker to join the scheduler", stacklevel=1)
            client.wait_for_workers(1)
        self.budget = process_budget(memory) if memory else task_budget(client)

    def map(self, task: Task, count: int, task_bytes: int) -> Iterator[tuple[int, Any]]:
        """Each task's number and result, as they finish."""
        from distributed import as_completed

        # As the result of a task it is sent once, and yet is made again if the workers that hold it die.
        held = self.client.submit(_same, task, pure=False)
        futures = self.client.map(
            operator.call, [held] * count, range(count), [self.threads] * count, pure=False
        )
        numbers = {future.key: index for index, future in enumerate(futures)}
        try:
            for future in as_completed(futures, loop=self.client.loop):
                yield numbers[future.key], future.result()
                future.release()
        finally:
            self.client.cancel(futures)


def _same(task: Task) -> Task:
    return task


Executor = Threads | Cluster


@contextlib.contextmanager
def make_executor(scheduler: str | None, memory: int | None, n_jobs: int | None) -> Iterator[Executor]:
    """The cluster at the address `scheduler`, or else the threads of a process that may take `memory`."""
    if scheduler is None:
        yield Threads(process_budget(memory), n_jobs)
        return
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise missing_library("--scheduler", error) from error
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except OSError as error:
        raise ValueError(f"no Dask scheduler answers at {scheduler}") from error
    with client:
        yield Cluster(client, memory, n_jobs)
