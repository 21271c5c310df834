"""Each way in which the GPU convolves, at the edges of its tiles, splits and chunks."""

import itertools
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.convolution import builders
from tests.convolution import reference as references
from tests.cuda.rehearsal import assert_agree
from tests.cuda.spying import cuda_module, cupy_routines, launched_entries
from tests.devices import Device
from tests.operators.calls import Call
from tests.operators.checks import FLOATS, assert_close, assert_matches_reference, gradients
from tests.operators.layouts import channels_last, contiguous
from tests.operators.seeded import normal

columns, direct, products = map(
    cuda_module, ("convolution.columns", "convolution.direct", "runtime.cublas")
)
PLANES = cuda_module("runtime.planes").PLANES
TILED = {"conv_tiles", "input_grad_tiles", "weight_grad_tiles"}
UNTILED = {"direct_conv", "direct_input_grad", "direct_weight_grad"}
DENSE = {"unfold", "fold", "store_product"}
WIDE = direct.WIDEST_GROUP + 1


def check(call, gpu):
    """Hold a convolution and both its transposes to the references, and name the kernels run."""
    x, w = (call.inputs[key].astype(float) for key in ("input", "weight"))
    (expected,) = call.expected()
    gy = normal(*expected.shape).astype(call.dtype)
    with launched_entries() as entries:
        y, grads = gradients(call, gpu, gy)
    assert y.dtype == grads["input"].dtype == grads["weight"].dtype == call.dtype
    assert_close(y, expected)
    gw = references.conv_weight_grad(x, gy.astype(float), w.shape[2:], **call.options)
    assert_close(grads["weight"], gw, floor=1, what="weight gradient")
    # The adjoint identity checks the input's gradient through the forward reference.
    gx, probe = grads["input"], normal(*x.shape, seed=1)
    adjoint = np.vdot(references.conv(probe, w, **call.options), gy)
    actual = np.vdot(gx, probe).astype(gx.dtype)
    assert_close(actual, adjoint, floor=np.linalg.norm(gx.astype(float)), what="input gradient")
    return entries


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize(
    ("width", "side", "step"),
    [(width, *window) for width, windows in direct.TILED_WINDOWS.items() for window in windows],
)
def test_tiles_with_every_padding_and_remainder(width, side, step, dtype, gpu):
    rows = direct.TILE_ROWS[width]
    paddings = itertools.cycle([(0, 0), (side // 2,) * 2, (1, 0), (side + 2, 1), (2, side)])
    for padded in range((rows - 2) * step + side, (rows + 1) * step + side):
        for padding in itertools.islice(paddings, 2):
            shape = (1, 2 * width, max(padded - sum(padding), 1), side + padded % 3)
            options = {"stride": step, "padding": (padding, padding[::-1]), "groups": 2}
            call = builders.conv(shape, 2 * width, (side, side), **options)
            assert set(check(call.astype(dtype), gpu)) == TILED


@pytest.mark.parametrize(("channels", "filters"), [(1, 1), (1, 4), (4, 1), (3, 2), (8, 12)])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (2, 3), (4, 2)])
def test_tiles_take_any_window_in_depth(channels, filters, stride, dilation, gpu):
    options = {"stride": (stride, 1, 1), "dilation": (dilation, 1, 1), "padding": (2, 1, 1)}
    call = builders.conv((2, 2 * channels, 6, 2, 3), 2 * filters, (3, 3, 3), groups=2, **options)
    assert set(check(call.astype(np.float32), gpu)) == TILED


@pytest.mark.parametrize("channels", [1, 4])
def test_rows_past_the_output_add_nothing_to_the_weight_gradient(channels, gpu):
    call = builders.conv((1, channels, 5, 3), channels, (3, 3)).astype(np.float32)
    call.inputs["input"][..., -1, :] = np.inf
    gw = gradients(call, gpu)[1]["weight"]
    assert_array_equal(np.isfinite(gw).all(axis=(0, 1, 3)), [True, True, False])


@pytest.mark.parametrize("taps", [direct.TAPS_PER_TASK + extra for extra in (-1, 0, 1)])
@pytest.mark.parametrize("groups", [PLANES - 1, PLANES, PLANES + 1])
def test_untiled_kernels_at_the_edges_of_their_tasks(taps, groups, gpu):
    options = {"stride": 2, "dilation": 3, "padding": 4, "groups": groups}
    assert (
        set(check(builders.conv((1, 2 * groups, 40), 3 * groups, (taps,), **options), gpu))
        == UNTILED
    )


@pytest.mark.parametrize("kernel", [(3, 3), (2, 3)], ids=["tiled", "untiled"])
@pytest.mark.parametrize("width", [31, 32, 33, 32 * direct.FEWEST_STEPS + 1, 300])
@pytest.mark.parametrize("full_card", [1, direct.FULL_CARD])
def test_weight_gradients_in_one_split_or_many(kernel, width, full_card, gpu, monkeypatch):
    monkeypatch.setattr(direct, "FULL_CARD", full_card)
    monkeypatch.setattr(direct, "MOST_STEPS", direct.FEWEST_STEPS + 1)
    call = builders.conv((1, 2, kernel[0], width + 2), 2, kernel, groups=2)
    check(call.astype(np.float32), gpu)


@pytest.mark.parametrize(
    ("channels", "filters", "kernel", "expected"),
    [
        (WIDE - 1, WIDE - 1, (3, 3), TILED),
        (WIDE, 1, (3, 3), DENSE),
        (1, WIDE, (3, 3), DENSE),
        (2, direct.MOST_FILTERS_UNTILED, (2, 2), UNTILED),
        (2, direct.MOST_FILTERS_UNTILED + 1, (2, 2), DENSE),
    ],
)
def test_the_width_of_a_group_picks_the_method(channels, filters, kernel, expected, gpu):
    call = builders.conv((2, 2 * channels, 4, 5), 2 * filters, kernel, groups=2)
    assert set(check(call.astype(np.float32), gpu)) == expected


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


EPILOGUES = {
    "tiled": (builders.conv((2, 4, 9, 5), 8, (3, 3), groups=2), ["conv_tiles"]),
    "tiled transpose": (
        builders.conv_transpose((2, 3, 5, 4), 3, (3, 3), stride=2, groups=3),
        ["input_grad_tiles"],
    ),
    "untiled": (builders.conv((2, 4, 9), 6, (2,), groups=2), ["direct_conv"]),
    "untiled transpose": (builders.conv_transpose((2, 4, 9), 3, (2,)), ["direct_input_grad"]),
    "dense": (builders.conv((2, 3, 9), 6, (2,)), ["unfold", "store_product"]),
    "dense transpose": (builders.conv_transpose((2, 6, 9), 3, (2,)), ["unfold", "fold"]),
    "linear": (
        Call.of("linear", input=normal(3, 5), weight=normal(4, 5), bias=normal(4)),
        ["finish"],
    ),
}


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize("name", EPILOGUES)
def test_an_epilogue_adds_no_launch(name, dtype, simulated_gpu):
    call, expected = EPILOGUES[name]
    work = []
    for case in (call, builders.with_epilogue(call, "gelu")):
        with cupy_routines() as routines, launched_entries() as entries:
            assert_matches_reference(case.astype(dtype), simulated_gpu)
        work.append(routines)
        assert entries == expected
    assert work[0] == work[1]


@pytest.mark.parametrize("name", EPILOGUES)
def test_an_epilogue_rounds_once(name, gpu):
    """In float16, the sum would be lost beside the bias before the residual took that away."""
    call = EPILOGUES[name][0].astype(np.float16)
    bias = np.full_like(call.inputs["bias"], 4096)
    (plain,) = call.having(bias=0 * bias).expected()
    call = builders.with_epilogue(call, "relu").having(
        bias=bias, residual=np.full(plain.shape, -4096, np.float16)
    )
    assert_close(call.run(gpu)[0], np.maximum(plain, 0))


def channels_last_outcome(call, gpu):
    """Give the result and the gradients, with every feature map channels-last."""
    arrays = {
        key: cupyops.Variable((contiguous if key == "weight" else channels_last)(gpu, array))
        for key, array in call.inputs.items()
    }
    with cupyops.using_config("memory_format", "channels_last"):
        (y,) = call(arrays)
    gy = channels_last(gpu, normal(*y.shape).astype(y.dtype))
    results = [y, *cupyops.grad([y], list(arrays.values()), [gy])]
    return dict(zip(["result", *arrays], map(gpu.get, results), strict=True))


def assert_channels_last_agrees(call, gpu):
    y, grads = gradients(call, Device.named("cpu"), normal(*call.expected()[0].shape))
    with launched_entries() as entries:
        assert_agree(channels_last_outcome(call, gpu), {"result": y, **grads})
    return entries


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


@pytest.mark.parametrize("kernel", [(3, 3), (2, 3)], ids=["tiled", "untiled"])
@pytest.mark.parametrize("workspace", [1, direct.WORKSPACE_BYTES], ids=["by warps", "by threads"])
def test_channels_last_weight_gradients_in_many_splits(kernel, workspace, gpu, monkeypatch):
    monkeypatch.setattr(direct, "WORKSPACE_BYTES", workspace)
    call = builders.conv((2, 6, kernel[0], 71), 3, kernel, groups=3)
    assert_channels_last_agrees(call.astype(np.float32), gpu)
