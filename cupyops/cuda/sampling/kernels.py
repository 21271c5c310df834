"""`grid_sample` and deformable attention, which are one kernel, and their gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cupyops.core import sampling
from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS, working_dtype
from cupyops.core.geometry import Shape
from cupyops.core.sampling import CUBIC, LINEAR, NEAREST
from cupyops.cuda.runtime.accumulator import Accumulator
from cupyops.cuda.runtime.boundary import clear, fills, load, stage, store
from cupyops.cuda.runtime.channels_last import VECTOR
from cupyops.cuda.runtime.indexing import WARP
from cupyops.cuda.runtime.launch import BASICS, Kernel, Variant, index_type, is_aligned, variants
from cupyops.cuda.sampling import rounds
from cupyops.cuda.sampling.samples import MOST_LEVELS, Map, Queries, Sampling

_FILES = (
    *BASICS,
    "runtime/accumulator.cuh",
    "runtime/runs.cuh",
    "runtime/sampler.cuh",
    "sampling/edges.cuh",
    "sampling/samples.cuh",
    "sampling/rounds.cuh",
    "sampling/kernels.cu",
)


def _variants(taps: int, index: Any, vector: int = 1, ranks: Shape = (2, 3)) -> list[Variant]:
    dtypes = FLOATS if index is np.int64 else FLOATS[:2]
    return variants(T=dtypes, RANK=ranks, TAPS=[taps], VECTOR=[vector], Index=[index])


# The variants with 64-bit indices serve any call. The others are faster, and serve the usual ones.
_LINEAR = _variants(LINEAR, np.int64) + _variants(LINEAR, np.int32)
_SCALAR = _LINEAR + _variants(CUBIC, np.int64) + _variants(CUBIC, np.int32, ranks=(2,))
_ALL = _SCALAR + _variants(LINEAR, np.int32, VECTOR)
_SUMS = Kernel("sample_sums", _FILES, _ALL)
_POSITION_GRADS = Kernel("sample_position_grads", _FILES, _ALL)
_INPUT_GRAD = Kernel("sample_input_grad", _FILES, _SCALAR)
_NEAREST = Kernel("sample_nearest", _FILES, _LINEAR)


@fills(1, channels_last=True)
def sample(
    x: Array, positions: Array, weights: Array | None, how: sampling.Sampling, y: Array
) -> None:
    """Fill `y` with weighted samples, or with their sums."""
    if not positions.size:  # Each query has no points.
        clear(y)
        return
    if how.taps == NEAREST and weights is None:
        _move_nearest(Queries(x, positions, None, how), x, y)
        return
    if len(how.levels) > MOST_LEVELS:  # The sums pass from launch to launch unrounded.
        wide = working_dtype(x.dtype)
        x, positions, weights = (load(operand, wide) for operand in (x, positions, weights))
    queries = Queries(x, positions, weights, how)
    input, result = queries.input_map(x), queries.result_map(y)
    values = stage(result.array, x.dtype)
    input = input._replace(array=load(input.array))
    variant = _variant(_SUMS, queries, x.dtype, input, result._replace(array=values))
    for s in queries.samplings(input.steps, result.steps):
        teams = rounds.for_sums_of_samples(s, x.itemsize, variant["VECTOR"])
        adds = np.bool_(s.first_sample)
        _launch(_SUMS, (input.array,), queries, s, teams, (adds,), (values,), variant)
    store(values, result.array)


@fills(3, channels_last=True)
def sample_grads(
    x: Array,
    positions: Array,
    weights: Array | None,
    gy: Array,
    how: sampling.Sampling,
    gx: Array | None,
    gpositions: Array | None,
    gweights: Array | None,
) -> None:
    """Fill each gradient that is not None."""
    queries = Queries(x, positions, weights, how)
    upstream = queries.result_map(gy)
    if not how.sloped:
        clear(gpositions)
        gpositions = None
    if gx is not None and gx.size:
        _input_grad(queries, upstream, queries.input_map(gx))
    if gpositions is not None or gweights is not None:
        _position_grads(queries, queries.input_map(x), upstream, (gpositions, gweights))


def _move_nearest(queries: Queries, x: Array, y: Array) -> None:
    input, result = queries.input_map(x), queries.result_map(y)
    variant = _variant(_NEAREST, queries, queries.positions.dtype, input, result)
    undefined = np.array(np.nan if x.dtype.kind == "f" else 0, x.dtype).view(f"u{x.itemsize}")
    element = np.int32(x.itemsize), np.uint64(undefined)
    (s,) = queries.samplings(input.steps, result.steps)
    teams = rounds.in_bands(s, x.itemsize)
    _launch(_NEAREST, (input.array,), queries, s, teams, element, (result.array,), variant)


def _input_grad(queries: Queries, upstream: Map, gx: Map) -> None:
    gy = upstream.array
    # At an edge, all the corners of a sample may be one pixel.
    terms = queries.per_image // queries.heads * queries.points * queries.how.taps**queries.how.rank
    sums = Accumulator(gy, gx.array.shape, terms)
    variant = _variant(_INPUT_GRAD, queries, gy.dtype, gx, upstream)
    for digit_bits in sums.passes:
        for s in queries.samplings(gx.steps, upstream.steps):
            teams = rounds.in_bands(s, gy.itemsize)
            _launch(_INPUT_GRAD, (gy,), queries, s, teams, (digit_bits,), sums.arrays, variant)
    sums.store(gx.array)


def _position_grads(
    queries: Queries, input: Map, upstream: Map, grads: Sequence[Array | None]
) -> None:
    x, gy = input.array, upstream.array
    staged = [stage(grad) for grad in grads]
    variant = _variant(_POSITION_GRADS, queries, x.dtype, input, upstream)
    for s in queries.samplings(input.steps, upstream.steps):
        teams = rounds.for_sums_of_channels(s, x.itemsize, variant["VECTOR"])
        _launch(_POSITION_GRADS, (x, gy), queries, s, teams, (), staged, variant)
    for values, grad in zip(staged, grads, strict=True):
        store(values, grad)


def _variant(kernel: Kernel, queries: Queries, dtype: Any, *maps: Map) -> Variant:
    """Choose the fastest variant that serves an input and a result, or their gradients."""
    sizes = {"RANK": queries.how.rank, "TAPS": queries.taps, "VECTOR": 1}
    general: Variant = {**sizes, "T": dtype, "Index": np.int64}
    narrow = general | {"Index": index_type(queries.positions, *(each.array for each in maps))}
    in_vectors = queries.channels % VECTOR == 0 and all(
        steps.channel == 1 and is_aligned(VECTOR * array.itemsize, array) for array, steps in maps
    )
    fastest = narrow | {"VECTOR": VECTOR if in_vectors else 1}
    return next(choice for choice in (fastest, narrow, general) if kernel.has(**choice))


def _launch(
    kernel: Kernel,
    arrays: Sequence[Array],
    queries: Queries,
    s: Sampling,
    teams: rounds.Teams,
    last_inputs: Sequence[Any],
    outputs: Sequence[Array | None],
    variant: Variant,
) -> None:
    inputs = (*arrays, queries.positions, queries.weights, s, teams, *last_inputs)
    kernel(inputs, outputs, grid=teams.grid(s), block=rounds.WARPS * WARP, **variant)
