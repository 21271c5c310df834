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
from tests.autograd.test_float16 import assert_follows_float64
from tests.cuda.host.runner import shuffled
from tests.cuda.rehearsal import assert_agrees_with_cpu
from tests.cuda.spying import (
    cuda_module,
    cupy_routines,
    launched_entries,
    launches,
    planned_products,
)
from tests.deformable import builders
from tests.deformable import reference as references
from tests.operators.calls import Call
from tests.operators.checks import ERROR_BOUND, FLOATS, assert_close, gradients
from tests.operators.formats import FORMATS, ChannelsLast
from tests.operators.layouts import channels_last, contiguous
from tests.operators.seeded import normal

products = cuda_module("runtime.pixel_products")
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
    with cupyops.using_config("deterministic", deterministic), launches() as found:
        Layer((2, 8, 3, 4), filters=4, groups=2).check(gpu)
    largest = max(each.arguments[-1].nbytes for each in found if each.entry == "deform_columns")
    whole_images = int(rows) // 12 * 12
    assert largest == (whole_images or math.ceil(rows)) * row_bytes


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize("rows", [50, 1000])
@pytest.mark.parametrize("size", [products.SMALLEST_IMAGE - 1, products.SMALLEST_IMAGE])
def test_images_large_enough_to_be_written_in_place(
    gpu, deformable, monkeypatch, size, rows, dtype
):
    monkeypatch.setattr(deformable, "WORKSPACE_BYTES", rows * 8 * 4 * 4)
    Layer((3, 8, 1, size), filters=6, groups=2, dtype=dtype).check(gpu)


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize("size", [products.SHORTEST_SEGMENT - 1, products.SHORTEST_SEGMENT])
def test_gradients_large_enough_to_be_read_in_place(gpu, size, dtype):
    Layer((2, 4, 1, size), dtype=dtype).check(gpu)


@pytest.mark.parametrize("channels", [1, 8, 16, 128])
@pytest.mark.parametrize("kernel", [(2, 1), (1, 3), (2, 5)])
def test_teams_that_store_a_row_of_taps_with_the_channels_last(gpu, kernel, channels):
    call = builders.deform_conv((2, channels, 2, 7), 2, kernel).astype(np.float32)
    assert_agrees_with_cpu(ChannelsLast.like(call), gpu, order=1)


@pytest.mark.parametrize("mask", [False, True])
def test_float16_read_in_vectors_is_rounded_once(gpu, mask):
    assert_follows_float64(gpu, builders.deform_conv((2, 8, 4, 5), 3, (2, 2), mask=mask), order=1)


def test_a_masked_sample_may_overflow_float16(gpu):
    x, offset = np.full((1, 4, 1, 1), 300), np.zeros((1, 2, 1, 1))
    arrays = {"input": x, "offset": offset, "mask": x[:, :1], "weight": np.full_like(x, 2**-9, "d")}
    y, grads = gradients(Call.of("deform_conv2d", **arrays).astype(np.float16), gpu, 2**-4)
    assert_array_equal(y, np.float16(4 * 300 * 300 / 2**9))
    assert_array_equal(grads["weight"], np.float16(300 * 300 / 2**4))


def test_float16_is_widened_only_to_meet_the_samples(simulated_gpu):
    layer = Layer((1, 4, 3, 5), dtype="float16")
    with cupy_routines() as routines, planned_products() as planned:
        layer.grads(simulated_gpu, (False, True, True, False))
    assert [routine.name for routine in routines] == ["matmul"]
    assert [[x.dtype for x in product] for product in planned] == [["f2", "f2", "f4"]]


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("memory_format", FORMATS)
def test_a_packed_weight_is_transposed_only_once(simulated_gpu, memory_format, groups):
    call = builders.deform_conv((1, 8, 4, 5), 6, (2, 2), bias=False, groups=groups)
    call = call.astype(np.float32)
    lay_out = channels_last if memory_format == "channels_last" else contiguous
    arrays = {key: lay_out(simulated_gpu, array) for key, array in call.inputs.items()}
    arrays["weight"] = cupyops.PackedWeight(simulated_gpu.put(call.inputs["weight"]))
    with cupyops.using_config("memory_format", memory_format):
        call(arrays)
        with cupy_routines() as routines, launched_entries() as entries:
            (y,) = call(arrays)
    assert entries == ["transpose"] * (memory_format == "contiguous") + ["deform_columns"]
    assert [routine.name for routine in routines] == ["matmul"]
    assert_close(simulated_gpu.get(y), call.expected()[0])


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
