"""Dask arrays whose tasks are made only when a scheduler asks for them."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set
from itertools import product
from typing import Any, TypeAlias, TypeVar

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph, Layer, MaterializedLayer

from cupyops.core.arrays import Array
from cupyops.core.geometry import Shape

Index: TypeAlias = tuple[int, ...]
Key: TypeAlias = tuple[Any, ...]  # a name, and then an index
# A function and its arguments, of which the tuples are keys. Every version of Dask reads this form.
Task: TypeAlias = tuple[Any, ...]
_Entry = TypeVar("_Entry")


def entries_at(index: Index, axes: Sequence[Sequence[_Entry]]) -> tuple[_Entry, ...]:
    """Give a chunk's entry in the table of each axis, such as its size."""
    return tuple(axis[i] for axis, i in zip(axes, index, strict=True))


def from_tasks(
    name: str,
    task_at: Callable[[Index], Task],
    chunks: Sequence[Shape],
    meta: Array,
    dependencies: Iterable[da.Array],
) -> da.Array:
    """Make an array from a function that gives each chunk's task. The function must pickle."""
    layer = _Grid(name, task_at, tuple(map(len, chunks)))
    graph = HighLevelGraph.from_collections(name, layer, list(dependencies))
    return da.Array(graph, name, tuple(chunks), meta=meta)


def of_objects(
    name: str, task_at: Callable[[Index], Task], grid: Shape, dependencies: Iterable[da.Array]
) -> da.Array:
    """Make a grid of results of any type, which only our own tasks will read."""
    meta = np.empty((0,) * len(grid), object)
    return from_tasks(name, task_at, [(1,) * count for count in grid], meta, dependencies)


class _Grid(Layer):  # type: ignore[misc]
    has_legacy_tasks = True

    def __init__(self, name: str, task_at: Callable[[Index], Task], grid: Shape) -> None:
        super().__init__()
        self.name, self.task_at, self.ranges = name, task_at, tuple(map(range, grid))

    def __contains__(self, key: object) -> bool:
        return (
            isinstance(key, tuple)
            and len(key) == len(self.ranges) + 1
            and key[0] == self.name
            and all(map(range.__contains__, self.ranges, key[1:]))
        )

    def __getitem__(self, key: Key) -> Task:
        if key not in self:
            raise KeyError(key)
        return self.task_at(key[1:])

    def __iter__(self) -> Iterator[Key]:
        return product([self.name], *self.ranges)

    def __len__(self) -> int:
        return math.prod(map(len, self.ranges))

    def is_materialized(self) -> bool:
        return False

    def get_output_keys(self) -> Set[Key]:
        return set(self)

    def cull(self, keys: Set[Any], all_hlg_keys: Collection[Any]) -> tuple[Layer, dict[Key, Any]]:
        """Make the tasks that are wanted. Dask's own method would make each several times."""
        # In the grid's order, since that of a set would change the schedule from run to run.
        tasks = {key: self.task_at(key[1:]) for key in sorted(filter(self.__contains__, keys))}
        needs = {key: {arg for arg in task if type(arg) is tuple} for key, task in tasks.items()}
        return MaterializedLayer(tasks, annotations=self.annotations), needs
