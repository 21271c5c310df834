"""Task graphs that run a kernel on each block of an array, with its halo."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from operator import itemgetter
from typing import Any, TypeAlias

import dask.array as da
from dask.array.utils import meta_from_array
from dask.base import tokenize

from cupyops.core.arrays import Array, check_same_device, is_array, native_dtype, on_device
from cupyops.core.geometry import Shape
from cupyops.core.settings import Settings
from cupyops.dask.blocks import Reader, face_of, slab_depths
from cupyops.dask.halo import Segment, recut, unchanged
from cupyops.dask.layers import Index, Key, Task, entries_at, from_tasks, of_objects
from cupyops.dask.operands import constant, token_of
from cupyops.dask.workers import within_share

# A module's function, with its options bound. Their reprs name the tasks. It is called with the
# block's segment on each axis, the block, and any further operands.
Kernel: TypeAlias = "partial[Any]"
Axes: TypeAlias = Sequence[Sequence[Segment]]


def map_segments(
    function: str,
    kernel: Kernel,
    input: da.Array,
    axes: Axes,
    *,
    argument: str = "input",
    **operands: Array | da.Array | None,
) -> da.Array:
    """Apply `kernel` to the block at each crossing of segments.

    Errors call the input `argument`. The result has its dtype. Of the
    `operands`, a plain array is copied into every task, so it should be small. A Dask array gives
    each task one chunk: along each axis, its only one or that of the task's index.
    """
    reader, settings = Reader(function, argument, native_dtype(input)), Settings.current()
    options = kernel.func.__module__, kernel.func.__name__, kernel.args, axes, settings
    token = tokenize(input, repr(options), *map(token_of, operands.values()))
    rims = _rims(reader, input, axes)
    tasks = _BlockTasks(
        _Work(reader, kernel, tuple(operands), settings),
        axes,
        input.name,
        None if rims is None else rims.name,
        [_reference(operand) for operand in operands.values()],
    )
    return from_tasks(
        f"{function}-{token}",
        tasks,
        [tuple(segment.outputs for segment in axis) for axis in axes],
        meta_from_array(input, dtype=reader.dtype),
        [array for array in (input, rims, *operands.values()) if isinstance(array, da.Array)],
    )


def map_chunks(function: str, kernel: Kernel, input: da.Array, **operands: Any) -> da.Array:
    """Apply `kernel` to each chunk on its own, as `map_segments` does."""
    return map_segments(function, kernel, input, list(map(unchanged, input.chunks)), **operands)


def item_of(results: da.Array, position: int, dtype: Any) -> da.Array:
    """Take one result of a kernel that gives several."""
    task_at = partial(_applied, itemgetter(position), results.name)
    meta = meta_from_array(results, dtype=dtype)
    return from_tasks(f"{results.name}-{position}", task_at, results.chunks, meta, [results])


def rechunked(function: str, name: str, operand: Any, chunks: Sequence[Shape]) -> da.Array:
    """Give a checked operand these chunks. Dask's `rechunk` may wait for the whole of an array."""
    array = constant(operand)
    if not isinstance(array, da.Array):
        with on_device(array):
            copy = array.astype(native_dtype(array))
        token = tokenize(token_of(array), chunks)
        return da.from_array(copy, chunks, f"{function}-{token}", asarray=False)
    if array.chunks == tuple(chunks):
        return array
    axes = list(map(recut, array.chunks, chunks))
    return map_segments(function, partial(_owned), array, axes, argument=name)


def whole(function: str, name: str, operand: Any) -> Array | da.Array | None:
    """Give a small, checked operand in a form of which `map_segments` gives every task all."""
    array = constant(operand)
    if not isinstance(array, da.Array):
        return array
    axes = [recut(chunks, (sum(chunks),)) for chunks in array.chunks]
    return map_segments(function, partial(_owned), array, axes, argument=name)


def _owned(segments: Sequence[Segment], block: Array) -> Array:
    """Copy a part of one chunk, which would otherwise keep the rest in memory."""
    pieces = [piece for segment in segments for piece in segment.pieces]
    is_part = len(pieces) == len(segments) and any(piece.size < piece.length for piece in pieces)
    return block.copy(order="K") if is_part else block


def _applied(function: Callable[[Any], Any], name: str, index: Index) -> Task:
    return function, (name, *index)


def _rims(reader: Reader, input: da.Array, axes: Axes) -> da.Array | None:
    depths = list(map(slab_depths, axes, input.numblocks))
    if not any(any(pair) for axis in depths for pair in axis):
        return None
    name = f"{reader.function}-rim-{tokenize(input, reader.name, repr(depths))}"
    task_at = partial(_rim_task, reader, input.name, input.chunks, depths)
    return of_objects(name, task_at, input.numblocks, [input])


def _rim_task(
    reader: Reader, name: str, chunks: Sequence[Shape], depths: Sequence[Any], index: Index
) -> Task:
    return partial(reader.rim, entries_at(index, chunks), entries_at(index, depths)), (name, *index)


@dataclass(frozen=True)
class _Chunks:
    """A Dask array's keys, without its graph."""

    name: str
    grid: Shape

    def key_for(self, index: Index) -> Key:
        return (self.name, *[index[axis] if n > 1 else 0 for axis, n in enumerate(self.grid)])


def _reference(operand: Array | da.Array | None) -> Array | _Chunks | None:
    if isinstance(operand, da.Array):
        return _Chunks(operand.name, operand.numblocks)
    if operand is None:
        return None
    with on_device(operand):
        return operand.copy()


@dataclass(frozen=True)
class _Work:
    """The work on one block, under the settings that held when the graph was made."""

    reader: Reader
    kernel: Kernel
    operands: tuple[str, ...]
    settings: Settings

    def __call__(self, segments: Sequence[Segment], *values: Any) -> Any:
        operands, sources = values[: len(self.operands)], values[len(self.operands) :]
        block = self.reader.block(segments, sources)
        arrays = {name: x for name, x in zip(self.operands, operands, strict=True) if is_array(x)}
        check_same_device(self.reader.function, {self.reader.name: block, **arrays})
        with self.settings.applied(), within_share(), on_device(block):
            return self.kernel(segments, block, *operands)


@dataclass(frozen=True)
class _BlockTasks:
    """The task of each block, which reads some chunks of `input` and some of `rims`."""

    work: _Work
    axes: Axes
    input: str
    rims: str | None
    operands: Sequence[Array | _Chunks | None]

    def __call__(self, index: Index) -> Task:
        segments = entries_at(index, self.axes)
        chunks = product(*[[piece.chunk for piece in axis.pieces] for axis in segments])
        thin = product(
            *[[face_of(piece) is not None for piece in axis.pieces] for axis in segments]
        )
        return (
            partial(self.work, segments),
            *[x.key_for(index) if isinstance(x, _Chunks) else x for x in self.operands],
            *[
                (self.rims if any(flags) else self.input, *chunk)
                for chunk, flags in zip(chunks, thin, strict=True)
            ],
        )
