"""Convolution through columns and cuBLAS, at the edges of its chunks and segments."""

from unittest import mock

import numpy as np
import pytest

import cupyops
from tests.convolution import builders
from tests.convolution.cuda_checks import assert_channels_last_agrees, channels_last_outcome, check
from tests.cuda.spying import cuda_module, cupy_routines, launched_entries
from tests.operators.checks import FLOATS, assert_close
from tests.operators.seeded import normal

columns, direct, methods, products = map(
    cuda_module,
    ("convolution.columns", "convolution.direct", "convolution.methods", "runtime.cublas"),
)
DENSE = {"unfold", "fold", "store_product"}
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
    chunks = -(-36 // (count - count % 12 or count))
    assert entries.count("store_product") == entries.count("fold") == chunks

    transpose = builders.conv_transpose((2, 10, 2, 3, 2), 2, (2, 2, 2), groups=2, stride=2)
    transpose = transpose.astype(dtype)
    assert_close(transpose.run(gpu)[0], transpose.expected()[0])


def test_no_buffer_outgrows_the_workspace_in_one_large_image(gpu, monkeypatch):
    monkeypatch.setattr(columns, "WORKSPACE_BYTES", 40_000)
    call = builders.conv((1, 3, 20, 20), 5, (4, 4), padding=1).astype(np.float32)
    with mock.patch.object(columns, "empty", wraps=columns.empty) as empty:
        check(call, gpu)
    largest = max(4 * np.prod(allocation.args[1]) for allocation in empty.call_args_list)
    assert columns.WORKSPACE_BYTES / 2 < largest <= columns.WORKSPACE_BYTES


@pytest.mark.parametrize("filters", [1, 5], ids=["direct", "dense"])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2), (3, 2)])
def test_taps_that_only_meet_padding_cost_nothing(filters, stride, dilation, gpu):
    padding = ((10 * dilation, 10 * dilation + 1), (14 * dilation + 1, 2 * dilation))
    options = {"stride": stride, "dilation": dilation, "padding": padding}
    call = builders.conv((1, 2, 2, 3), filters, (21, 17), **options)
    with mock.patch.object(columns, "empty", wraps=columns.empty) as empty:
        check(call, gpu)
    assert all(max(allocation.args[1]) <= 2 * 5 * 7 for allocation in empty.call_args_list)


@pytest.mark.parametrize("outputs", [columns.SHORTEST_SEGMENT + extra for extra in (-1, 0, 1, 515)])
def test_the_weight_gradient_in_segments(outputs, gpu):
    assert set(check(builders.conv((1, 2, outputs + 1), 5, (2,)), gpu)) == DENSE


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
@pytest.mark.parametrize("terms", [products.LONGEST_SUM + extra for extra in (-1, 0, 1, 20_000)])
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
        (1, columns.FEWEST_CHANNELS_BY_PIXEL, columns.SHORTEST_SEGMENT + 2), 5, (2,)
    )
    assert_channels_last_agrees(call, gpu)
