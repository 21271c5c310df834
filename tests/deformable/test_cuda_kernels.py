"""Deformable convolution around each team, block, tile and chunk of its CUDA kernels."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from cupyops import autograd
from cupyops.core.geometry import Deformation, sliding_window
from cupyops.functions.deformable.primitives import DeformConv, DeformConvGrads
from tests.cuda.host.runner import shuffled
from tests.cuda.spying import cuda_module
from tests.deformable import reference as references
from tests.operators.checks import ERROR_BOUND, FLOATS, assert_close
from tests.operators.seeded import normal

EVERYTHING = (True, True, True, True)


@pytest.fixture
def deformable(gpu):
    return cuda_module("deformable.sampler")


class Layer:
    """Operands for a kernel two wide on each axis, padded to keep the size."""

    def __init__(self, shape, filters=2, groups=1, offset_groups=1, dtype="float32", axes=()):
        batch, channels, *sizes = shape
        self.rank, self.axes = len(sizes), frozenset(axes)
        kernel, ones, self.padding = (2,) * self.rank, (1,) * self.rank, ((1, 0),) * self.rank
        slices = offset_groups * math.prod(kernel)
        shapes = (
            shape,
            (batch, slices * self.rank, *sizes),
            (batch, slices, *sizes),
            (filters, channels // groups, *kernel),
            (filters,),
            (batch, filters, *sizes),
        )
        arrays = [normal(*shape, seed=seed).astype(dtype) for seed, shape in enumerate(shapes)]
        *self.operands, self.bias, self.gy = arrays
        self.window = sliding_window(tuple(sizes), tuple(sizes), kernel, ones, ones, self.padding)

    def reference(self, x, offset, mask, w, bias=None, axis=None):
        along = self.axes if axis is None else self.axes | {axis}
        return references.deform_conv(x, offset, w, bias, 1, self.padding, 1, mask, along=along)

    def grads(self, gpu, wanted=EVERYTHING):
        arrays = map(gpu.put, (*self.operands, self.gy))
        how = Deformation(self.window, self.axes, frozenset(itertools.compress(range(4), wanted)))
        grads = autograd.call_all(DeformConvGrads(how), *arrays)
        return [None if grad is None else gpu.get(grad) for grad in grads]

    def change_along(self, position, direction):
        """Give the result's derivative in one operand. It is linear in all but the offsets."""
        x, offset, mask, w = self.operands
        if position != 1:
            return self.reference(
                *self.operands[:position], direction, *self.operands[position + 1 :]
            )
        return sum(
            self.reference(x, offset, mask * direction[:, axis :: self.rank], w, axis=axis)
            for axis in set(range(self.rank)) - self.axes
        )

    def check(self, gpu):
        arrays = map(gpu.put, (*self.operands, self.bias))
        y = gpu.get(autograd.call(DeformConv(Deformation(self.window, self.axes)), *arrays))
        assert y.dtype == self.gy.dtype
        assert_close(y, self.reference(*self.operands, self.bias))
        for position, grad in enumerate(self.grads(gpu)):
            assert (grad.shape, grad.dtype) == (self.operands[position].shape, y.dtype)
            direction = normal(*grad.shape, seed=9)
            expected = np.sum(self.gy * self.change_along(position, direction), dtype=np.float64)
            allowed = 4 * ERROR_BOUND[y.dtype.name] * np.linalg.norm(grad.astype(np.float64))
            assert abs(np.vdot(grad, direction) - expected) <= allowed, f"gradient {position}"


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("channels", [3, 8])
@pytest.mark.parametrize("sizes", [(4, 5), (2, 3, 4)])
@pytest.mark.parametrize("wide", [False, True])
def test_each_variant(gpu, launch, monkeypatch, wide, sizes, channels, dtype):
    if wide:
        monkeypatch.setattr(launch, "MAX_NARROW_INDEX", 0)
    Layer((2, channels, *sizes), dtype=dtype).check(gpu)


@pytest.mark.parametrize("channels", [1, 2, 4, 7, 9, 28, 31, 32, 33, 36, 124, 128, 132])
@pytest.mark.parametrize("busy_card", [False, True])
def test_channels_around_a_team(gpu, deformable, monkeypatch, busy_card, channels):
    if busy_card:
        monkeypatch.setattr(deformable, "FULL_CARD", 1)
    Layer((1, channels, 2, 3)).check(gpu)


@pytest.mark.parametrize("size", [31, 32, 33, 127, 128, 129])
def test_pixels_and_filters_around_a_tile_and_a_block(gpu, size):
    Layer((1, 4, 1, size), filters=size).check(gpu)


@pytest.mark.parametrize(
    ("groups", "offset_groups"), [(1, 6), (2, 3), (3, 2), (6, 1), (4, 2), (2, 4), (24, 1), (1, 24)]
)
def test_groups_that_cut_across_offset_groups(gpu, groups, offset_groups):
    Layer((2, 24, 2, 3), 2 * groups, groups, offset_groups).check(gpu)


@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (0, 2), (0, 1, 2)])
def test_differentiated_axes(gpu, axes):
    Layer((1, 4, 3, 3, 4), axes=axes).check(gpu)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("rows", [0.5, 5, 11, 12, 13, 23, 24, 25])
def test_chunks_that_end_inside_and_between_images(
    gpu, deformable, monkeypatch, rows, deterministic
):
    row_bytes = 8 * 4 * 4
    monkeypatch.setattr(deformable, "WORKSPACE_BYTES", int(rows * row_bytes))
    allocated, empty = [], deformable.empty

    def watched_empty(*arguments):
        allocated.append(empty(*arguments))
        return allocated[-1]

    monkeypatch.setattr(deformable, "empty", watched_empty)
    with cupyops.using_config("deterministic", deterministic):
        Layer((2, 8, 3, 4), filters=4, groups=2).check(gpu)
    largest = max(array.nbytes for array in allocated if array.ndim == 3)
    assert largest == min(math.ceil(rows), 24) * row_bytes


def test_a_grid_smaller_than_the_work(gpu, launch, monkeypatch):
    monkeypatch.setattr(launch, "MAX_GRID", (1, 1, 1))
    Layer((2, 36, 5, 7), filters=33).check(gpu)


def test_only_the_wanted_gradients_come(gpu):
    layer = Layer((1, 4, 3, 3))
    everything = layer.grads(gpu)
    for wanted in itertools.product((False, True), repeat=4):
        grads = layer.grads(gpu, wanted)
        assert tuple(grad is not None for grad in grads) == wanted
        for grad, expected in itertools.compress(zip(grads, everything, strict=True), wanted):
            assert_close(grad, expected)


@pytest.mark.parametrize("dtype", FLOATS)
def test_deterministic_gradients_ignore_the_order_of_threads(gpu, dtype):
    layer = Layer((2, 4, 5, 6), dtype=dtype)
    with cupyops.using_config("deterministic", True):
        first = layer.grads(gpu)
        with shuffled(1):
            for grad, expected in zip(layer.grads(gpu), first, strict=True):
                assert_array_equal(grad, expected)


@pytest.mark.parametrize("skipped", [0, 1])
def test_a_channels_last_input_whether_aligned_or_not(gpu, skipped):
    layer = Layer((2, 8, 3, 4))
    x, *others = layer.operands
    memory = gpu.put(np.insert(x.transpose(0, 2, 3, 1).ravel(), 0, [0] * skipped))
    view = memory[skipped:].reshape(2, 3, 4, 8).transpose(0, 3, 1, 2)
    y = autograd.call(DeformConv(Deformation(layer.window)), view, *map(gpu.put, others), None)
    assert_close(gpu.get(y), layer.reference(*layer.operands))


def test_the_longest_offsets_that_can_land(gpu):
    far = 2**29
    x, w = gpu.put(np.full((1, 1, 1, 1), 3.0)), gpu.put(np.ones((1, 1, 1, 1)))
    offset = np.zeros((1, 2, 1, 2))
    offset[0, 1, 0] = [2 * far - 1.75, 2 * far]
    options = {"stride": (1, 2 * far - 2), "padding": ((0, 0), (2 * far - 2, 0))}
    y = cupyops.deform_conv2d(x, gpu.put(offset), w, **options)
    assert_array_equal(gpu.get(y).ravel(), [2.25, 0])
