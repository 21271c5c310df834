"""Convolution through columns and cuBLAS, at the edges of its chunks and segments."""

from unittest import mock

import numpy as np
import pytest

import cupyops
from tests.convolution import builders
from tests.convolution.cuda_checks import assert_channels_last_agrees, channels_last_outcome, check
from tests.cuda.spying import cuda_module, cupy_routines, launched_entries, planned_products
from tests.operators.checks import FLOATS, assert_close, gradients
from tests.operators.formats import FORMATS
from tests.operators.layouts import contiguous, shifted
from tests.operators.seeded import normal

columns, direct, methods = (
    cuda_module(f"convolution.{name}") for name in ("columns", "direct", "methods")
)
cublas, products = map(cuda_module, ("runtime.cublas", "runtime.pixel_products"))
WIDE = direct.WIDEST_GROUP + 1


@pytest.fixture(autouse=True)
def _through_columns(monkeypatch):
    monkeypatch.setattr(methods, "IMPLICIT_DTYPES", ())


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("count", [1, 2, 5, 11, 12, 13, 24, 35, 36])
def test_chunks_within_an_image_and_across_images(count, dtype, gpu, monkeypatch):
    options = {"stride": (2, 1, 2), "padding": ((1, 0), (1, 1), (0, 1)), "dilation": (1, 2, 1)}
    call = builders.conv((3, 2, 4, 3, 4), 10, (2, 2, 2), groups=2, **options).astype(dtype)
    assert call.expected()[0].shape == (3, 10, 2, 3, 2)
    rows, itemsize = 2 * 8 + 10, max(np.dtype(dtype).itemsize, 4)
    monkeypatch.setattr(columns, "WORKSPACE_BYTES", count * rows * itemsize)
    entries = check(call, gpu)
    chunks = -(-3 // (count // 12)) if count >= 12 else 3 * -(-12 // count)
    assert entries.count("store_product") == entries.count("fold") == chunks

    transpose = builders.conv_transpose((2, 10, 2, 3, 2), 2, (2, 2, 2), groups=2, stride=2)
    transpose = transpose.astype(dtype)
    assert_close(transpose.run(gpu)[0], transpose.expected()[0])


def test_no_buffer_outgrows_the_workspace_in_one_large_image(gpu, monkeypatch):
    monkeypatch.setattr(columns, "WORKSPACE_BYTES", 40_000)
    call = builders.conv((1, 3, 20, 20), 5, (4, 4), padding=1).astype(np.float32)
    with mock.patch.object(products, "empty", wraps=products.empty) as empty:
        check(call, gpu)
    largest = max(4 * np.prod(allocation.args[1]) for allocation in empty.call_args_list)
    assert columns.WORKSPACE_BYTES / 2 < largest <= columns.WORKSPACE_BYTES


@pytest.mark.parametrize("filters", [1, 5], ids=["direct", "dense"])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2), (3, 2)])
def test_taps_that_only_meet_padding_cost_nothing(filters, stride, dilation, gpu):
    padding = ((10 * dilation, 10 * dilation + 1), (14 * dilation + 1, 2 * dilation))
    options = {"stride": stride, "dilation": dilation, "padding": padding}
    call = builders.conv((1, 2, 2, 3), filters, (21, 17), **options)
    with mock.patch.object(products, "empty", wraps=products.empty) as empty:
        check(call, gpu)
    assert all(max(allocation.args[1]) <= 2 * 5 * 7 for allocation in empty.call_args_list)


@pytest.mark.parametrize("outputs", [2 * products.SHORTEST_SEGMENT + extra for extra in (-1, 0, 1)])
def test_the_weight_gradient_in_segments(outputs, gpu):
    entries = check(builders.conv((1, 2, outputs + 1), 5, (2,)), gpu)
    assert set(entries) == {"unfold", "finish", "fold"}


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize("size", [products.SMALLEST_IMAGE - 1, products.SMALLEST_IMAGE])
def test_images_large_enough_to_be_written_in_place(size, dtype, gpu):
    entries = check(builders.conv((3, 4, size + 1), 10, (2,), groups=2).astype(dtype), gpu)
    in_place = size == products.SMALLEST_IMAGE and dtype == "float32"
    assert ("store_product" in entries) != in_place


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize(("stride", "width"), [(2, 1), (2, 2), (2, 3), (3, 2), (4, 4), (5, 6)])
def test_threads_that_share_a_row_of_a_strided_window(stride, width, dtype, gpu):
    call = builders.conv((2, 5, 3, 17), 5, (2, width), stride=(1, stride), padding=1)
    assert "unfold" in check(call.astype(dtype), gpu)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("skipped", [0, 1])
@pytest.mark.parametrize(("channels", "groups"), [(7, 1), (8, 1), (9, 1), (24, 2), (32, 2)])
def test_channels_around_a_vector_whether_aligned_or_not(channels, groups, skipped, dtype, gpu):
    call = builders.conv((2, channels, 3, 4), 10, (2, 2), groups=groups, padding=((1, 0), (0, 0)))
    call = call.astype(dtype)
    pixels = (shifted if skipped else contiguous)(gpu, np.moveaxis(call.inputs["input"], 1, -1))
    with launched_entries() as entries:
        (y,) = call(call.put(gpu) | {"input": pixels.transpose(0, 3, 1, 2)})
    assert "unfold_pixels" in entries
    assert_close(gpu.get(y), call.expected()[0])


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("kernel", [(1, 1), (2, 2)])
def test_float16_is_multiplied_as_it_is(kernel, groups, memory_format, simulated_gpu):
    call = builders.conv((2, WIDE * groups, 4, 5), 10, kernel, bias=False, groups=groups)
    outcome = channels_last_outcome if memory_format == "channels_last" else gradients
    with cupy_routines() as routines, planned_products() as planned:
        outcome(call.astype(np.float16), simulated_gpu)
    assert [routine.name for routine in routines] == ["matmul"] * 3
    assert [[x.dtype for x in product] for product in planned] == [["f2", "f2", "f4"]] * 3


@pytest.mark.parametrize(("batch", "groups"), [(1, 1), (3, 1), (1, 2), (3, 2)])
def test_a_pointwise_convolution_makes_no_columns(batch, groups, gpu):
    shape = (batch, WIDE * groups, 8, 8)
    check(builders.conv(shape, 6, (1, 1), groups=groups), gpu)
    for build in (builders.conv, builders.conv_transpose):
        call = build(shape, 6, (1, 1), groups=groups)
        with launched_entries() as entries:
            assert_close(call.run(gpu)[0], call.expected()[0])
        assert entries == ["finish"]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("terms", [cublas.LONGEST_SUM + extra for extra in (-1, 0, 1, 20_000)])
def test_long_products(terms, batch, dtype, gpu):
    a, b = (normal(batch, rows, terms).astype(dtype) for rows in (3, 4))
    product = (cupyops.Variable(gpu.put(a)) @ gpu.put(b).swapaxes(1, 2)).array
    assert product.dtype == dtype
    assert product.flags.c_contiguous
    assert_close(gpu.get(product), a.astype(float) @ b.astype(float).swapaxes(1, 2))


@pytest.mark.parametrize("build", [builders.conv, builders.conv_transpose])
@pytest.mark.parametrize("pixels", [(1, 1), (3, 2)])
def test_a_pointwise_convolution_on_channels_last_is_one_product(build, pixels, simulated_gpu):
    call = build((3, WIDE, *pixels), 6, (1, 1), bias=False).astype(np.float32)
    assert not assert_channels_last_agrees(call, simulated_gpu)
    with cupy_routines() as routines:
        channels_last_outcome(call, simulated_gpu)
    assert [routine.name for routine in routines] == ["matmul"] * 3


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("count", [1, 5, 13])
@pytest.mark.parametrize("build", [builders.conv, builders.conv_transpose])
def test_channels_last_chunks_with_an_epilogue(build, count, groups, dtype, gpu, monkeypatch):
    monkeypatch.setattr(columns, "WORKSPACE_BYTES", count * (2 * 18 + 18) * 4)
    call = builders.with_epilogue(build((2, 18, 3, 4), 18, (1, 2), groups=groups), "leaky_relu")
    assert_channels_last_agrees(call.astype(dtype), gpu)


def test_a_channels_last_weight_gradient_in_segments(gpu):
    call = builders.conv(
        (1, columns.FEWEST_CHANNELS_BY_PIXEL, 2 * products.SHORTEST_SEGMENT + 2), 5, (2,)
    )
    assert_channels_last_agrees(call, gpu)
