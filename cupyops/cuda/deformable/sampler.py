"""Deformable convolution, as chunks of sampled columns that cuBLAS multiplies by the weights.

Everything between the input and the result is channels-last, and float16 is widened on the way in.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cupy
import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import working_dtype
from cupyops.core.geometry import Window, kernel_shape, output_shape
from cupyops.cuda.runtime.accumulator import Accumulator
from cupyops.cuda.runtime.boundary import empty, zeros
from cupyops.cuda.runtime.channels_last import TEAM, VECTOR, to_channels_first, to_channels_last
from cupyops.cuda.runtime.common import FULL_CARD, WARP, WORKSPACE_BYTES, Divisor, divisor, divisors
from cupyops.cuda.runtime.cublas import matmul
from cupyops.cuda.runtime.launch import Kernel, blocks_for, index_type, variants

_BLOCK = 128

_FILES = (
    "runtime/common.cuh",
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


class Chunk(NamedTuple):
    """A run of output pixels, which may start and end anywhere within the batch's images."""

    first_row: int
    rows: int

    def of(self, matrices: Array) -> Array:
        """View this chunk's part of (groups, rows, channels)."""
        return matrices[:, self.first_row : self.first_row + self.rows]


def deform_conv(
    x: Array,
    offset: Array,
    mask: Array | None,
    w: Array,
    bias: Array | None,
    window: Window,
    axes: frozenset[int],
) -> Array:
    """See `Backend.deform_conv`."""
    with x.device:
        layer = _Layer(x, offset, mask, w, window, axes)
        pixels = to_channels_last(x, layer.dtype)
        weights = layer.by_group(w).transpose(0, 3, 2, 1).astype(layer.dtype, order="C")
        weights = weights.reshape(layer.groups, layer.row_length, layer.group_filters)
        y = empty(x, (x.shape[0], *output_shape(window), w.shape[0]), layer.dtype)
        for chunk in layer.chunks:
            cupy.matmul(layer.columns(pixels, chunk), weights, out=chunk.of(layer.matrices(y)))
        return to_channels_first(y, x.dtype, bias)


def deform_conv_grads(
    gy: Array,
    x: Array,
    offset: Array,
    mask: Array | None,
    w: Array,
    window: Window,
    axes: frozenset[int],
    wanted: tuple[bool, bool, bool, bool],
) -> tuple[Array | None, Array | None, Array | None, Array | None]:
    """See `Backend.deform_conv_grads`."""
    with x.device:
        layer = _Layer(x, offset, mask, w, window, axes)
        gy = layer.matrices(to_channels_last(gy, layer.dtype))
        pixels = to_channels_last(x, layer.dtype) if any(wanted[1:]) else None
        gx = goffset = gmask = gw = None
        if any(wanted[:3]):
            gx, goffset, gmask = _grads_through_columns(layer, gy, pixels, w, wanted[:3])
        if wanted[3]:
            gw = _weight_grad(layer, gy, pixels, w)
        return gx, goffset, gmask, gw


class _Layer:
    """One call's sizes and sample positions, and the launches that follow from them."""

    def __init__(
        self,
        x: Array,
        offset: Array,
        mask: Array | None,
        w: Array,
        window: Window,
        axes: frozenset[int],
    ) -> None:
        batch, channels, *sizes = x.shape
        taps, pixels = math.prod(window.kernel), math.prod(window.output)
        offset_groups = offset.shape[1] // (taps * window.rank)
        self.dtype = working_dtype(x.dtype)
        self.input_shape = (batch, *sizes, channels)
        self.offset = offset.astype(self.dtype, order="C", copy=False)
        self.mask = None if mask is None else mask.astype(self.dtype, order="C", copy=False)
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
        )
        self.chunks = _chunks(self.rows, max(taps * channels, w.shape[0]) * self.dtype.itemsize)
        largest_columns = taps * channels * (self.chunks[0].rows if self.chunks else 0)
        self._index = index_type(x, offset, window, largest_columns)

    def by_group(self, w: Array) -> Array:
        """Reshape weights to (groups, filters, channels, taps)."""
        return w.reshape(self.groups, self.group_filters, w.shape[1], self.sampling.taps)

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
    layer: _Layer, gy: Array, pixels: Array | None, w: Array, wanted: tuple[bool, bool, bool]
) -> tuple[Array | None, Array | None, Array | None]:
    """Give the wanted gradients in the input, the offsets and the mask."""
    weights = layer.by_group(w).transpose(0, 1, 3, 2).astype(layer.dtype, order="C")
    weights = weights.reshape(layer.groups, layer.group_filters, layer.row_length)
    terms = layer.sampling.pixels * layer.sampling.taps
    gx = Accumulator(gy, layer.input_shape, terms) if wanted[0] else None
    sampling_grads = [
        empty(gy, array.shape) if want and array is not None else None
        for array, want in zip((layer.offset, layer.mask), wanted[1:], strict=True)
    ]
    for number, digit_bits in enumerate(gx.passes if gx else [None]):
        for chunk in layer.chunks:
            gcolumns = matmul(chunk.of(gy), weights)
            if number == 0 and any(wanted[1:]):
                layer.launch(_SAMPLING_GRADS, (gcolumns, pixels), chunk, sampling_grads)
            if gx:
                layer.launch(_INPUT_GRAD, (gcolumns,), chunk, gx.arrays, digit_bits)
            del gcolumns  # so that the next chunk reuses its memory
    goffset, gmask = (g if g is None else g.astype(w.dtype, copy=False) for g in sampling_grads)
    return to_channels_first(gx.total(), w.dtype) if gx else None, goffset, gmask


def _weight_grad(layer: _Layer, gy: Array, pixels: Array, w: Array) -> Array:
    gw = zeros(gy, (layer.groups, layer.group_filters, layer.row_length))
    for chunk in layer.chunks:
        gw += matmul(chunk.of(gy).transpose(0, 2, 1), layer.columns(pixels, chunk))
    gw = gw.reshape(w.shape[0], *kernel_shape(layer.sampling.window), w.shape[1])
    return to_channels_first(gw, w.dtype)
