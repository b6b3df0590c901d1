"""Dask tasks that put together overlapping regions of an array.

With `map_overlap`, a chunk stays in memory until all its neighbours are done, and in the order that Dask
takes them that can be most of the array. So where a chunk can be made in a few steps, as when it is read from
a file, each region makes the chunks that it needs again, and nothing waits.
"""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from dask._task_spec import Alias, Task, TaskRef, convert_legacy_graph
from dask.core import flatten
from numpy.typing import NDArray

from ..excerpts import Region

# Reading a sample this many times still costs less than denoising it once.
_MOST_READS = 32
_MOST_STEPS, _MOST_USERS = 24, 2


def gather(array: Any, regions: Sequence[Region], memory: int) -> tuple[dict, list[Task]]:
    """A graph, and for each region a task that needs only that graph.

    An array of up to `memory` bytes is small enough to wait.
    """
    keys = list(flatten(array.__dask_keys__()))
    graph = convert_legacy_graph(dict(array.__dask_optimize__(array.dask, keys)))
    edges = [list(itertools.accumulate(lengths, initial=0)) for lengths in array.chunks]
    pieces = [list(_pieces(edges, region)) for region in regions]
    read = sum(math.prod(map(tuple.__getitem__, array.chunks, at)) for own in pieces for at, _, _ in own)

    makers: dict[Any, Any] = {key: TaskRef(key) for key in keys}
    if array.nbytes > memory and read <= _MOST_READS * array.size:
        users = Counter(key for node in graph.values() for key in node.dependencies)
        makers = {key: _remade(graph, users, key, _MOST_STEPS) for key in keys}

    tasks = []
    for region, own in zip(regions, pieces, strict=True):
        shape = tuple(part.stop - part.start for part in region)
        cuts = [Task(None, _cut, makers[array.name, *at], source) for at, source, _ in own]
        tasks.append(Task(None, _assemble, shape, [place for _, _, place in own], *cuts))
    return graph, tasks


def _remade(graph: dict, users: Counter, key: Any, steps: int) -> Any:
    """A task that makes `key` anew in about so many steps, or else refers to it.

    What many tasks use, such as an open file or a mean, is still made once.
    """
    node = graph.get(key)
    if isinstance(node, Alias) and node.target != key and users[node.target] <= _MOST_USERS:
        return _remade(graph, users, node.target, steps)
    if not isinstance(node, Task) or len(node.dependencies) >= steps:
        return TaskRef(key)
    own = [each for each in node.dependencies if users[each] <= _MOST_USERS]
    inner = {each: _remade(graph, users, each, (steps - 1) // len(own)) for each in own}
    return node.substitute({each: task for each, task in inner.items() if isinstance(task, Task)})


def _pieces(edges: list[list[int]], region: Region) -> Iterator[tuple[tuple, Region, Region]]:
    """Each chunk that meets the region, and where they meet: in the chunk, and in the region."""
    along = []
    for cuts, part in zip(edges, region, strict=True):
        chunks = range(bisect.bisect_right(cuts, part.start) - 1, bisect.bisect_left(cuts, part.stop))
        ends = [(at, max(part.start, cuts[at]), min(part.stop, cuts[at + 1])) for at in chunks]
        along.append(
            [
                (at, slice(a - cuts[at], b - cuts[at]), slice(a - part.start, b - part.start))
                for at, a, b in ends
            ]
        )
    for combination in itertools.product(*along):
        at, source, place = zip(*combination, strict=True)
        yield at, source, place


def _cut(chunk: Any, region: Region) -> NDArray:
    """A copy, so that the chunk can be freed."""
    return np.array(chunk[region], subok=True)


def _assemble(shape: tuple[int, ...], places: Sequence[Region], *pieces: NDArray) -> NDArray:
    values = np.empty(shape, pieces[0].dtype)
    if masked := [piece for piece in pieces if isinstance(piece, np.ma.MaskedArray)]:
        values = np.ma.MaskedArray(values, False, fill_value=masked[0].fill_value)
    for place, piece in zip(places, pieces, strict=True):
        values[place] = piece
    return values
