"""Deformable convolution, as chunks of sampled columns that cuBLAS multiplies by the weights.

Everything between the input and the result is channels-last, and float16 is widened on the way in.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import working_dtype
from cupyops.core.geometry import Deformation, Window
from cupyops.cuda.runtime.accumulator import Accumulator
from cupyops.cuda.runtime.boundary import empty, fills, load, stage, store, zeros
from cupyops.cuda.runtime.channels_last import TEAM, VECTOR, store_channels_last, to_channels_last
from cupyops.cuda.runtime.cublas import matmul
from cupyops.cuda.runtime.epilogue import Epilogue, finish, stage_sums
from cupyops.cuda.runtime.indexing import (
    FULL_CARD,
    WARP,
    WORKSPACE_BYTES,
    Divisor,
    divisor,
    divisors,
)
from cupyops.cuda.runtime.launch import Kernel, blocks_for, index_type, variants
from cupyops.cuda.runtime.planes import (
    HEADERS,
    Planes,
    channels_moved,
    is_interleaved,
    loaded,
    stored,
)
from cupyops.cuda.runtime.plans import queue

_BLOCK = 128

_FILES = (
    *HEADERS,
    "runtime/accumulator.cuh",
    "runtime/channels_last.cuh",
    "deformable/sampler.cu",
)
_SCALAR = variants(T=[np.float32, np.float64], RANK=[2, 3], VECTOR=[1])
_VECTORISED = variants(T=[np.float32], RANK=[2, 3], VECTOR=[VECTOR], Index=[np.int32])
_COLUMNS = Kernel("deform_columns", _FILES, _SCALAR + _VECTORISED)
_SAMPLING_GRADS = Kernel("deform_sampling_grads", _FILES, _SCALAR + _VECTORISED)
_INPUT_GRAD = Kernel("deform_input_grad", _FILES, _SCALAR)


class Sampling(NamedTuple):
    """The struct of that name in sampler.cu."""

    window: Window
    output: tuple[Divisor, Divisor, Divisor]
    kernel: tuple[Divisor, Divisor, Divisor]
    group_channels: Divisor
    channels: int
    offset_groups: int
    offset_group_channels: int
    taps: int
    pixels: int
    differentiated: int
    offset_planes: Planes
    mask_planes: Planes


class Chunk(NamedTuple):
    """A run of output pixels, which may start and end anywhere within the batch's images."""

    first_row: int
    rows: int

    def of(self, matrices: Array) -> Array:
        """View this chunk's part of (groups, rows, channels)."""
        return matrices[:, self.first_row : self.first_row + self.rows]


@fills(1, channels_last=True)
def deform_conv(
    x: Array,
    offset: Array,
    mask: Array | None,
    w: Array,
    bias: Array | None,
    deformation: Deformation,
    y: Array,
) -> None:
    """Multiply each chunk's samples by the weights."""
    sampler = _Sampler(x, offset, mask, w, deformation)
    pixels = to_channels_last(x, sampler.dtype)
    weights = load(sampler.by_group(w).transpose(0, 3, 2, 1), sampler.dtype)
    weights = weights.reshape(sampler.groups, sampler.row_length, sampler.group_filters)
    in_order = is_interleaved(y)
    values = stage_sums(y) if in_order else empty(y, channels_moved(y).shape, sampler.dtype)
    for chunk in sampler.chunks:
        matmul(sampler.columns(pixels, chunk), weights, out=chunk.of(sampler.matrices(values)))
    if in_order:
        finish(values, Epilogue.of(bias), y)
    else:
        store_channels_last(values, y, bias)


@fills(4, channels_last=True)
def deform_conv_grads(
    x: Array,
    offset: Array,
    mask: Array | None,
    w: Array,
    gy: Array,
    deformation: Deformation,
    gx: Array | None,
    goffset: Array | None,
    gmask: Array | None,
    gw: Array | None,
) -> None:
    """Fill each gradient that is not None."""
    sampler = _Sampler(x, offset, mask, w, deformation)
    gy = sampler.matrices(to_channels_last(gy, sampler.dtype))
    of_samples = goffset is not None or gmask is not None
    pixels = to_channels_last(x, sampler.dtype) if of_samples or gw is not None else None
    if of_samples or gx is not None:
        _grads_through_columns(sampler, gy, pixels, w, gx, (goffset, gmask))
    if gw is not None:
        _weight_grad(sampler, gy, pixels, gw)


class _Sampler:
    """One call's sizes and sample positions, and the launches that follow from them."""

    def __init__(
        self, x: Array, offset: Array, mask: Array | None, w: Array, deformation: Deformation
    ) -> None:
        window, axes, _ = deformation
        batch, channels, *sizes = x.shape
        taps, pixels = math.prod(window.kernel), math.prod(window.output)
        offset_groups = offset.shape[1] // (taps * window.rank)
        self.dtype = working_dtype(x.dtype)
        self.input_shape = (batch, *sizes, channels)
        self.offset, offset_planes = loaded(offset, dtype=self.dtype)
        self.mask, mask_planes = loaded(mask, dtype=self.dtype)
        self.groups = channels // w.shape[1]
        self.group_filters = w.shape[0] // self.groups
        self.row_length = taps * w.shape[1]
        self.rows = batch * pixels
        self.sampling = Sampling(
            window,
            divisors(window.output),
            divisors(window.kernel),
            divisor(w.shape[1]),
            channels,
            offset_groups,
            channels // offset_groups,
            taps,
            pixels,
            sum(1 << axis for axis in axes),
            offset_planes,
            mask_planes,
        )
        self.chunks = _chunks(self.rows, max(taps * channels, w.shape[0]) * self.dtype.itemsize)
        largest_columns = taps * channels * (self.chunks[0].rows if self.chunks else 0)
        self._index = index_type(x, offset, window, largest_columns)

    def by_group(self, w: Array) -> Array:
        """Reshape weights to (groups, filters, channels, taps)."""
        return load(w).reshape(self.groups, self.group_filters, w.shape[1], self.sampling.taps)

    def matrices(self, y: Array) -> Array:
        """View a channels-last output as (groups, rows, filters)."""
        return y.reshape(self.rows, self.groups, self.group_filters).transpose(1, 0, 2)

    def columns(self, pixels: Array, chunk: Chunk) -> Array:
        """Sample the channels-last input, giving (groups, rows, taps * channels)."""
        columns = empty(pixels, (self.groups, chunk.rows, self.row_length))
        self.launch(_COLUMNS, (pixels,), chunk, (columns,))
        return columns

    def launch(
        self,
        kernel: Kernel,
        arrays: Sequence[Array],
        chunk: Chunk,
        outputs: Sequence[Array | None],
        *last_inputs: Any,
    ) -> None:
        """Run a team for each sample of the chunk, on vectors of channels if the kernel can."""
        s = self.sampling
        variant = {"T": self.dtype, "RANK": s.window.rank, "Index": self._index}
        whole_vectors = math.gcd(s.group_channels.value, s.offset_group_channels) % VECTOR == 0
        vector = VECTOR if whole_vectors and kernel.has(**variant, VECTOR=VECTOR) else 1
        slices = s.offset_groups * s.taps
        # Narrow teams repeat less geometry; wide ones spread a small layer over the card.
        widest = TEAM if chunk.rows * slices * TEAM >= FULL_CARD else WARP
        team = min(1 << (s.offset_group_channels // vector - 1).bit_length(), widest)
        kernel(
            (*arrays, self.offset, self.mask, s, chunk, *last_inputs),
            outputs,
            grid=(slices, blocks_for(chunk.rows, _BLOCK // team)),
            block=(team, _BLOCK // team),
            VECTOR=vector,
            **variant,
        )


def _chunks(rows: int, row_bytes: int) -> list[Chunk]:
    step = max(WORKSPACE_BYTES // row_bytes, 1)
    return [Chunk(first, min(step, rows - first)) for first in range(0, rows, step)]


def _grads_through_columns(
    sampler: _Sampler,
    gy: Array,
    pixels: Array | None,
    w: Array,
    gx: Array | None,
    of_samples: Sequence[Array | None],
) -> None:
    """Fill the wanted gradients of the input, and of the offsets and the mask."""
    weights = load(sampler.by_group(w).transpose(0, 1, 3, 2), sampler.dtype)
    weights = weights.reshape(sampler.groups, sampler.group_filters, sampler.row_length)
    terms = sampler.sampling.pixels * sampler.sampling.taps
    sums = None if gx is None else Accumulator(gy, sampler.input_shape, terms)
    results, layouts = zip(*map(stored, of_samples), strict=True)
    staged = [stage(result, sampler.dtype) for result in results]
    for number, digit_bits in enumerate(sums.passes if sums else [None]):
        for chunk in sampler.chunks:
            gcolumns = matmul(chunk.of(gy), weights)
            if number == 0 and any(values is not None for values in staged):
                sampler.launch(_SAMPLING_GRADS, (gcolumns, pixels), chunk, staged, *layouts)
            if sums:
                sampler.launch(_INPUT_GRAD, (gcolumns,), chunk, sums.arrays, digit_bits)
    for values, result in zip(staged, results, strict=True):
        store(values, result)
    if sums and is_interleaved(gx):
        sums.store(channels_moved(gx))
    elif sums:
        store_channels_last(sums.total(), gx)


def _weight_grad(sampler: _Sampler, gy: Array, pixels: Array, gw: Array) -> None:
    sums = zeros(gy, (sampler.groups, sampler.group_filters, sampler.row_length))
    for chunk in sampler.chunks:
        product = matmul(chunk.of(gy).transpose(0, 2, 1), sampler.columns(pixels, chunk))
        queue(operator.iadd, sums, product)
    values = stage(gw)
    store_channels_last(sums.reshape(len(gw), sampler.sampling.taps, gw.shape[1]), values)
    store(values, gw)
