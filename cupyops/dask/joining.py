"""Joining Dask arrays whose chunks need not line up."""

from collections.abc import Sequence
from functools import partial

import dask.array as da
from dask.array.utils import meta_from_array
from dask.base import tokenize

from cupyops.autograd import unwrap
from cupyops.core.arguments import Int
from cupyops.core.arrays import Array, converted, native_dtype, type_name
from cupyops.core.dtypes import DType
from cupyops.core.geometry import Shape
from cupyops.dask.blocks import Reader
from cupyops.dask.graph import rechunked
from cupyops.dask.layers import Index, Task, entries_at, from_tasks
from cupyops.dask.operands import Operand, samples
from cupyops.functions.elementwise import joining as plain


def concatenate(inputs: Sequence[Operand], axis: Int = 0) -> da.Array:
    """Apply `cupyops.concatenate` lazily. At least one input is a Dask array.

    Along `axis`, each input keeps its chunks. Along another, all take those of the first input that
    has the most, where `dask.array.concatenate` would cut slivers between the inputs' edges.

    Examples
    --------
    >>> import dask.array as da
    >>> a, b = da.zeros((1, 8), chunks=(1, 4)), da.ones((2, 8), chunks=(2, 5))
    >>> cupyops.dask.concatenate([a, b]).chunks
    ((1, 2), (4, 4))
    """
    plain.check_inputs("concatenate", inputs)
    lazy = [x for x in inputs if isinstance(x, da.Array)]
    if not lazy:
        raise TypeError(
            f"concatenate: expected inputs to hold a Dask array, got {type_name(inputs[0])}; "
            "use dask.array.from_array, or cupyops.concatenate"
        )
    named = {f"inputs[{i}]": x for i, x in enumerate(inputs)}
    arrays = unwrap("concatenate", **samples("concatenate", **named))
    along = plain.joined_axis(inputs, axis)
    meta = plain.concatenate([meta_from_array(x) for x in arrays])
    chunks = [max(options, key=len) for options in zip(*[x.chunks for x in lazy], strict=True)]
    parts = []
    for name, x in named.items():
        chunks[along] = x.chunks[along] if isinstance(x, da.Array) else (x.shape[along],)
        parts.append(rechunked("concatenate", name, x, tuple(chunks)))
    chunks[along] = tuple(size for part in parts for size in part.chunks[along])
    sources = [
        (Reader("concatenate", name, native_dtype(part)), part.name, chunk)
        for name, part in zip(named, parts, strict=True)
        for chunk in range(part.numblocks[along])
    ]
    task_at = partial(_task, sources, along, chunks, meta.dtype)
    return from_tasks(f"concatenate-{tokenize(parts, along)}", task_at, chunks, meta, parts)


def _task(
    sources: Sequence[tuple[Reader, str, int]],
    along: int,
    chunks: Sequence[Shape],
    dtype: DType,
    index: Index,
) -> Task:
    reader, name, chunk = sources[index[along]]
    shape = entries_at(index, chunks)
    return partial(_cast, reader, shape, dtype), (name, *index[:along], chunk, *index[along + 1 :])


def _cast(reader: Reader, shape: Shape, dtype: DType, chunk: Array) -> Array:
    return converted(reader.checked(chunk, shape), dtype)
