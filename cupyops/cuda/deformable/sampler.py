"""Deformable convolution, as chunks of sampled columns that cuBLAS multiplies by the weights.

The input is read channels-last, or where it lies if few of its pixels are sampled. Columns list the
channels within each tap. cuBLAS writes the result and reads its gradient in either layout.

Samples of float16 are kept in float32. A masked one, or a slope, may overflow float16, and any
would be rounded a second time in the result. So only the columns' gradient has float16 factors.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import working_dtype
from cupyops.core.geometry import Deformation, Triple, Window
from cupyops.cuda.runtime.accumulator import Accumulator
from cupyops.cuda.runtime.boundary import clear, empty, fills, load, stage, store
from cupyops.cuda.runtime.channels_last import TEAM, VECTOR, store_channels_last, to_channels_last
from cupyops.cuda.runtime.constants import kept_with_innermost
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
from cupyops.cuda.runtime.pixel_products import (
    SHORTEST_SEGMENT,
    holds_matrices,
    matrices,
    mix_rows,
    new_matrices,
    pixel_runs,
    weight_grad,
)
from cupyops.cuda.runtime.planes import (
    HEADERS,
    Planes,
    Stored,
    channels_moved,
    channels_restored,
    is_interleaved,
    loaded,
    stored,
)
from cupyops.cuda.runtime.views import InPlace, in_place

_BLOCK = 128
# A copy takes a pass over the input, which samples do not repay if they are fewer than this.
_MOST_PIXELS_PER_SAMPLE_TO_COPY = {2: 16, 3: 32}
_CHANNELS = 1  # the axis of a weight

_FILES = (
    *HEADERS,
    "runtime/accumulator.cuh",
    "runtime/runs.cuh",
    "runtime/sampler.cuh",
    "deformable/sampler.cu",
)
# A float16 layer that is copied, but not read in vectors, is widened by the copy.
_SCALAR = variants(T=[np.float32, np.float64], RANK=[2, 3], VECTOR=[1])
_SCALAR_HALF = variants(T=[np.float16], RANK=[2, 3], VECTOR=[1], Index=[np.int32])
_VECTORISED = variants(T=[np.float16, np.float32], RANK=[2, 3], VECTOR=[VECTOR], Index=[np.int32])
_COLUMNS = Kernel("deform_columns", _FILES, _SCALAR + _SCALAR_HALF + _VECTORISED)
_SAMPLING_GRADS = Kernel("deform_sampling_grads", _FILES, _SCALAR + _SCALAR_HALF + _VECTORISED)
_INPUT_GRAD = Kernel("deform_input_grad", _FILES, _SCALAR + _SCALAR_HALF)


class Sampling(NamedTuple):
    """The struct of that name in sampler.cu."""

    window: Window
    output: tuple[Divisor, Divisor, Divisor]
    kernel: tuple[Divisor, Divisor, Divisor]
    group_channels: Divisor
    offset_groups: int
    offset_group_channels: int
    taps: int
    pixels: int
    differentiated: int
    offset_planes: Planes
    mask_planes: Planes
    origin: int = 0
    image_stride: int = 0
    channel_stride: int = 0
    strides: Triple = (0, 0, 0)


class Chunk(NamedTuple):
    """A run of output pixels, numbered through all images of the batch."""

    first_row: int
    rows: int


def _with_kept_weights(kernel: Callable[..., None]) -> Callable[..., None]:
    """Pass a `PackedWeight` with its channels last, so that the plan need not transpose it."""

    @functools.wraps(kernel)
    def run(x: Array, offset: Array, mask: Array | None, w: Array, *others: Any) -> None:
        kernel(x, offset, mask, kept_with_innermost(_CHANNELS, w), *others)

    return run


@_with_kept_weights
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
    pixels, weights = sampler.laid_out(x), sampler.weights(w, sampler.sum_dtype)
    in_order = holds_matrices(y)
    values = stage_sums(y) if in_order else empty(y, channels_moved(y).shape, sampler.sum_dtype)
    images = values if in_order and not is_interleaved(y) else channels_restored(values)
    for run in sampler.runs:
        mix_rows(weights, sampler.columns(pixels, run), matrices(images, sampler.groups, run))
    if in_order:
        finish(values, Epilogue.of(bias), y)
    else:
        store_channels_last(values, y, bias)


@_with_kept_weights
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
    gy = _as_factor(gy, gy.dtype)
    of_samples = goffset is not None or gmask is not None
    # An input that no gradient reads is only described, and not copied.
    pixels = sampler.laid_out(x) if of_samples or gw is not None else sampler.gradient_layout
    if of_samples or gx is not None:
        _grads_through_columns(sampler, gy, pixels, w, gx, (goffset, gmask))
    if gw is not None:
        _weight_grad(sampler, _as_factor(gy, sampler.sum_dtype), pixels, gw)


class _Sampler:
    """One call's sizes and sample positions, and the launches that follow from them."""

    def __init__(
        self, x: Array, offset: Array, mask: Array | None, w: Array, deformation: Deformation
    ) -> None:
        window, axes, _ = deformation
        batch, channels, *sizes = x.shape
        taps, pixels = math.prod(window.kernel), math.prod(window.output)
        offset_groups = offset.shape[1] // (taps * window.rank)
        self.input_shape = (batch, *sizes, channels)
        self.gradient_layout = in_place(channels_restored(empty(x, self.input_shape)), window.rank)
        self.groups = channels // w.shape[1]
        self.row_length = taps * w.shape[1]
        self.sum_dtype = working_dtype(x.dtype)
        row_bytes = max(taps * channels, w.shape[0]) * self.sum_dtype.itemsize
        self.runs = pixel_runs(batch, pixels, WORKSPACE_BYTES // row_bytes)

        largest_columns = taps * channels * max(map(len, self.runs), default=0)
        lying = in_place(x, window.rank)
        index = index_type(x, lying.memory, offset, window, largest_columns)
        variant = {"RANK": window.rank, "Index": index}
        is_sparse = math.prod(sizes) > _MOST_PIXELS_PER_SAMPLE_TO_COPY[window.rank] * taps * pixels
        self._in_place = is_sparse and _COLUMNS.has(**variant, T=x.dtype, VECTOR=1)
        in_vectors = (
            math.gcd(w.shape[1], channels // offset_groups) % VECTOR == 0
            and _COLUMNS.has(**variant, T=x.dtype, VECTOR=VECTOR)
            and (lying.holds_vectors(VECTOR) or not self._in_place)
        )
        self.dtype = x.dtype if in_vectors or self._in_place else self.sum_dtype
        self._variant = {**variant, "T": self.dtype}
        self._vector = VECTOR if in_vectors else 1

        self.offset, offset_planes = loaded(offset, dtype=self.dtype)
        self.mask, mask_planes = loaded(mask, dtype=self.dtype)
        self.sampling = Sampling(
            window,
            divisors(window.output),
            divisors(window.kernel),
            divisor(w.shape[1]),
            offset_groups,
            channels // offset_groups,
            taps,
            pixels,
            sum(1 << axis for axis in axes),
            offset_planes,
            mask_planes,
        )

    def laid_out(self, x: Array) -> InPlace:
        """Give the input as the kernels read it."""
        if not self._in_place:
            x = channels_restored(to_channels_last(x, self.dtype))
        return in_place(x, x.ndim - 2)

    def weights(self, w: Array, dtype: Any) -> Array:
        """Give (group, filter, row), with the rows in the order of the columns'."""
        shape = (self.groups, len(w) // self.groups, self.row_length)
        return to_channels_last(w, dtype).reshape(shape)

    def new_columns(self, run: range) -> Array:
        """Allocate the matrices of a run's samples, or of their gradient."""
        sizes = (self.groups, self.row_length, len(run))
        return new_matrices(self.offset, *sizes, by_pixel=True, dtype=self.sum_dtype)

    def columns(self, pixels: InPlace, run: range) -> Array:
        """Sample the input."""
        columns = self.new_columns(run)
        self.launch(_COLUMNS, (pixels.memory,), pixels, run, (), (columns.base(),))
        return columns

    def sampling_grads(
        self, gcolumns: Array, pixels: InPlace, run: range, grads: Sequence[Stored]
    ) -> None:
        """Fill a run's part of the gradients of the offsets and the mask."""
        arrays, layouts = zip(*grads, strict=True)
        # With the channels last, the gradients of a row of taps lie together.
        slices = self.sampling.window.kernel[2] if any(p.abreast > 1 for p in layouts) else 1
        sources, inputs = (gcolumns, pixels.memory), (slices, *layouts)
        self.launch(_SAMPLING_GRADS, sources, pixels, run, inputs, arrays, team_slices=slices)

    def launch(
        self,
        kernel: Kernel,
        arrays: Sequence[Array],
        lying: InPlace,
        run: range,
        last_inputs: Sequence[Any],
        outputs: Sequence[Array | None],
        team_slices: int = 1,
    ) -> None:
        """Run a team for each row of the run, and each `team_slices` of its slices.

        `lying` is the layout of the input, or of its gradient.
        """
        image, channel, z, y, x = lying.strides
        s = self.sampling._replace(
            origin=lying.origin, image_stride=image, channel_stride=channel, strides=(z, y, x)
        )
        vector = 1 if kernel is _INPUT_GRAD else self._vector
        row_teams = s.offset_groups * s.taps // team_slices
        # Narrow teams repeat less geometry; wide ones spread a small layer over the card.
        widest = TEAM if len(run) * row_teams * TEAM >= FULL_CARD else WARP
        team = min(1 << (s.offset_group_channels // vector - 1).bit_length(), widest)
        kernel(
            (*arrays, self.offset, self.mask, s, Chunk(run.start, len(run)), *last_inputs),
            outputs,
            grid=(row_teams, blocks_for(len(run), _BLOCK // team)),
            block=(team, _BLOCK // team),
            VECTOR=vector,
            **self._variant,
        )


def _as_factor(gy: Array, dtype: Any) -> Array:
    """Give (N, C, ...) in a dtype, and in a layout that suits sums over its pixels."""
    if is_interleaved(gy):
        return channels_restored(load(channels_moved(gy), dtype))
    gy = load(gy)
    if holds_matrices(gy, SHORTEST_SEGMENT):
        return load(gy, dtype)
    return channels_restored(to_channels_last(gy, dtype))


def _grads_through_columns(
    sampler: _Sampler,
    gy: Array,
    pixels: InPlace,
    w: Array,
    gx: Array | None,
    of_samples: Sequence[Array | None],
) -> None:
    """Fill the wanted gradients of the input, and of the offsets and the mask."""
    weights = sampler.weights(w, gy.dtype).swapaxes(1, 2)
    terms = sampler.sampling.pixels * sampler.sampling.taps
    sums = None if gx is None else Accumulator(gy, sampler.input_shape, terms)
    results = [stored(result) for result in of_samples]
    staged = [Stored(stage(array, sampler.dtype), planes) for array, planes in results]
    for number, digit_bits in enumerate(sums.passes if sums else [None]):
        for run in sampler.runs:
            gcolumns = sampler.new_columns(run)
            mix_rows(weights, matrices(gy, sampler.groups, run), gcolumns)
            if number == 0 and any(result is not None for result in of_samples):
                sampler.sampling_grads(gcolumns.base(), pixels, run, staged)
            if sums:
                sources, lying = (gcolumns.base(),), sampler.gradient_layout
                sampler.launch(_INPUT_GRAD, sources, lying, run, (digit_bits,), sums.arrays)
    for values, result in zip(staged, results, strict=True):
        store(values.array, result.array)
    if sums and is_interleaved(gx):
        sums.store(channels_moved(gx))
    elif sums:
        store_channels_last(sums.total(), gx)


def _weight_grad(sampler: _Sampler, gy: Array, pixels: InPlace, gw: Array) -> None:
    if not gy.size:
        clear(gw)
        return
    values = stage(gw)
    pairs = (
        (matrices(gy, sampler.groups, run), sampler.columns(pixels, run)) for run in sampler.runs
    )
    weight_grad(pairs, True, values)
    store(values, gw)
