"""Task graphs that run a kernel on each block of an array, with its halo."""

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from operator import itemgetter
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from cupyops.autograd.primitive import Primitive
from cupyops.core.arrays import (
    Array,
    check_array,
    check_same_device,
    namespace,
    native_dtype,
    on_device,
    type_name,
)
from cupyops.core.geometry import Shape
from cupyops.core.settings import Settings
from cupyops.cpu.runtime.threads import limit_threads
from cupyops.dask.halo import Piece, Segment

# Takes the block's segment on each axis, the block, and any further operands. Gives a tuple.
Kernel: TypeAlias = Callable[..., tuple[Array, ...]]
Graph: TypeAlias = dict[Any, Any]


def check_input(function: str, input: object) -> None:
    """Raise unless `input` is a Dask array of NumPy or CuPy chunks, with known sizes."""
    if not isinstance(input, da.Array):
        raise TypeError(
            f"{function}: expected input to be a Dask array, got {type_name(input)}; "
            f"use dask.array.from_array, or cupyops.{function}"
        )
    sample(function, "input", input)


def sample(function: str, name: str, operand: object) -> Array:
    """Return an array with the type and dtype of an operand, or of its chunks."""
    if not isinstance(operand, da.Array):
        return check_array(function, name, operand)
    if any(map(math.isnan, operand.shape)):
        raise ValueError(
            f"{function}: expected {name} to have known chunk sizes, got shape {operand.shape}; "
            "call its compute_chunk_sizes()"
        )
    return check_array(function, f"each chunk of {name}", meta_from_array(operand))


def result_dtypes(primitive: Primitive[Any], *operands: object) -> list[Any]:
    """Give the dtype of each of a primitive's results, for Dask's metadata."""
    return [result[1].type for result in primitive.results(*operands) if result]


def map_segments(
    function: str,
    kernel: Kernel,
    input: da.Array,
    axes: Sequence[Sequence[Segment]],
    dtypes: Sequence[Any],
    **operands: Any,
) -> list[da.Array]:
    """Apply `kernel` to the block at each crossing of segments, giving one array per dtype.

    Every call also gets the whole of each of `operands`, which are arrays or Dask arrays.
    """
    settings = Settings.current()
    graph: Graph = {}
    dependencies = [input]
    keys: list[object] = []
    for operand in operands.values():
        if isinstance(operand, da.Array):
            dependencies.append(operand.rechunk(-1))
            keys.append((dependencies[-1].name, *[0] * operand.ndim))
        else:
            keys.append(_add_constant(graph, operand))
    name = f"{function}-{tokenize(kernel, input, keys, settings)}"
    declared = {role: (array.shape, native_dtype(array)) for role, array in operands.items()}
    task = _Task(function, kernel, native_dtype(input), declared, settings)
    indexes = list(product(*[range(len(axis)) for axis in axes]))
    for index, segments in zip(indexes, product(*axes), strict=True):
        parts = [
            _add_piece(graph, name, input, pieces)
            for pieces in product(*[segment.pieces for segment in segments])
        ]
        graph[(name, *index)] = (partial(task, segments), parts, *keys)

    chunks = tuple(tuple(segment.outputs for segment in axis) for axis in axes)
    blocks = HighLevelGraph.from_collections(name, graph, dependencies)
    results = []
    for position, dtype in enumerate(dtypes):
        output = f"{name}-{position}"
        layer = {(output, *index): (itemgetter(position), (name, *index)) for index in indexes}
        layers = HighLevelGraph(
            {**blocks.layers, output: layer}, {**blocks.dependencies, output: {name}}
        )
        results.append(da.Array(layers, output, chunks, meta=meta_from_array(input, dtype=dtype)))
    return results


def _add_constant(graph: Graph, array: Array) -> str:
    """Put one copy of an array in the graph, for all the tasks to share."""
    # Hashing a CuPy array would read it to the host.
    token = tokenize(array) if isinstance(array, np.ndarray) else uuid.uuid4().hex
    with on_device(array):
        graph[f"operand-{token}"] = array.copy()
    return f"operand-{token}"


def _add_piece(graph: Graph, name: str, input: da.Array, pieces: Sequence[Piece]) -> Any:
    """Return the key of part of a chunk. It is cut where the chunk is, so only the halo travels."""
    chunk = (input.name, *[piece.chunk for piece in pieces])
    source = tuple(piece.source for piece in pieces)
    whole = (sizes[piece.chunk] for sizes, piece in zip(input.chunks, pieces, strict=True))
    if _extent(source) == tuple(whole):
        return chunk
    key = (f"halo-{name}", len(graph))
    graph[key] = (partial(_cut, source), chunk)
    return key


def _cut(source: tuple[slice, ...], chunk: Array) -> Array:
    with on_device(chunk):
        return chunk[source].copy()  # A view would keep the whole chunk in memory.


def _extent(slices: Sequence[slice]) -> Shape:
    return tuple(part.stop - part.start for part in slices)


@dataclass(frozen=True)
class _Task:
    """The work on one block, under the settings that held when the graph was made."""

    function: str
    kernel: Kernel
    dtype: np.dtype[Any]
    operands: dict[str, tuple[Shape, np.dtype[Any]]]
    settings: Settings

    def __call__(
        self, segments: Sequence[Segment], parts: Sequence[Array], *operands: Array
    ) -> tuple[Array, ...]:
        block = self._assemble(segments, parts)
        for (name, declared), operand in zip(self.operands.items(), operands, strict=True):
            self._check(name, operand, *declared)
            check_same_device(self.function, {"input": block, name: operand})
        with (
            self.settings.applied(),
            limit_threads(1),  # Dask already runs a task on every core.
            on_device(block),
        ):
            return self.kernel(segments, block, *operands)

    def _assemble(self, segments: Sequence[Segment], parts: Sequence[Array]) -> Array:
        targets = list(product(*[[piece.target for piece in axis.pieces] for axis in segments]))
        for target, part in zip(targets, parts, strict=True):
            self._check("input", part, _extent(target), self.dtype)
        if len(parts) == 1:
            return parts[0]
        with on_device(parts[0]):
            block = namespace(parts[0]).empty([axis.size for axis in segments], self.dtype)
            for target, part in zip(targets, parts, strict=True):
                block[target] = part
        return block

    def _check(self, name: str, chunk: Array, shape: Shape, dtype: np.dtype[Any]) -> None:
        """Dask takes a chunk's declared type, shape and dtype on trust. A kernel must not."""
        check_array(self.function, f"each chunk of {name}", chunk)
        if chunk.shape != shape or native_dtype(chunk) != dtype:
            raise (ValueError if chunk.shape != shape else TypeError)(
                f"{self.function}: expected a piece of {name} to have the shape {shape} and dtype "
                f"{dtype} that its Dask array declares, got {chunk.shape} and {chunk.dtype}"
            )
