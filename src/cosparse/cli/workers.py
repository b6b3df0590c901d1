"""Where the blocks of a streamed file are worked on: this process's threads, or a Dask cluster."""

import contextlib
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from ..chunked.budget import cluster_memory
from ..formats.registry import missing_library
from ..memory import free_memory
from ..parallel import map_in_order, worker_count
from . import terminal

#: The bytes that Python, the libraries and the compiler take besides the data.
PROGRAM = 400_000_000

#: Called with its number and the threads that it may use.
Task = Callable[[int, int], Any]


def data_budget(memory: int | None) -> int:
    """What is left for data of the bytes that a process may take; by default, of most that are free."""
    total = memory or (free_memory() + min(psutil.Process().memory_info().rss, PROGRAM // 4)) * 9 // 10
    return max(total - PROGRAM, total // 4, 1)


class Threads:
    """As many tasks at once as memory allows, which share the cores."""

    def __init__(self, memory: int | None, n_jobs: int | None) -> None:
        self.budget, self.cores = data_budget(memory), worker_count(n_jobs)

    def run(self, task: Task, count: int, task_bytes: int) -> Iterator[tuple[int, Any]]:
        """Each task's number and result."""
        together = max(1, min(self.cores, count, self.budget // task_bytes))
        threads = math.ceil(self.cores / together)
        return enumerate(map_in_order(lambda index: task(index, threads), range(count), together))


class Cluster:
    """The workers of a running scheduler, which repeats the tasks of any that dies."""

    def __init__(self, client: Any, memory: int | None, n_jobs: int | None) -> None:
        self.client, self.threads = client, n_jobs or 1
        if not client.nthreads():
            terminal.say("waiting for a worker to join the scheduler")
            client.wait_for_workers(1)
        self.budget = data_budget(memory) if memory else cluster_memory(client) or 10**9

    def run(self, task: Task, count: int, task_bytes: int) -> Iterator[tuple[int, Any]]:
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


@contextlib.contextmanager
def hire(scheduler: str | None, memory: int | None, n_jobs: int | None) -> Iterator[Threads | Cluster]:
    """The cluster at the address `scheduler`, or else threads."""
    if scheduler is None:
        yield Threads(memory, n_jobs)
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
