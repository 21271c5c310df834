"""Each way in which the GPU convolves, at the edges of its tiles, splits and chunks."""

import itertools
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.convolution import builders
from tests.convolution.cuda_checks import assert_channels_last_agrees, check
from tests.cuda.spying import cuda_module, cupy_routines, launched_entries
from tests.operators.calls import Call
from tests.operators.checks import FLOATS, assert_close, assert_matches_reference, gradients
from tests.operators.layouts import channels_last, contiguous, shifted, strided
from tests.operators.seeded import normal

direct = cuda_module("convolution.direct")
PLANES = cuda_module("runtime.planes").PLANES
TILED = {"conv_tiles", "input_grad_tiles", "weight_grad_tiles"}
UNTILED = {"direct_conv", "direct_input_grad", "direct_weight_grad"}
DENSE = {"implicit_product"}
WIDE = direct.WIDEST_GROUP + 1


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


@pytest.mark.parametrize(("filters", "side"), [(1, 3), (1, 5), (4, 3)])
@pytest.mark.parametrize("before", range(4))
@pytest.mark.parametrize("columns", [10, 11])
def test_pairs_of_columns_with_every_padding(filters, side, before, columns, gpu):
    options = {"stride": 2, "padding": ((1, 1), (before, 1)), "groups": 2}
    call = builders.conv((1, 2 * filters, 5, columns), 2 * filters, (side, side), **options)
    assert set(check(call.astype(np.float32), gpu)) == TILED


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize(("channels", "filters"), [(4, 4), (8, 4), (2, 4), (4, 2), (3, 8)])
@pytest.mark.parametrize("stride", [1, 2])
def test_runs_of_channels_in_one_operand_or_both(channels, filters, stride, dtype, gpu):
    options = {"stride": stride, "padding": 1, "groups": 2}
    call = builders.conv((2, 2 * channels, 5, 3), 2 * filters, (3, 3), **options)
    assert_channels_last_agrees(call.astype(dtype), gpu)


def shifted_with_innermost(axis):
    def lay(gpu, array):
        order = sorted(range(array.ndim), key=lambda each: each == axis)
        return shifted(gpu, array.transpose(order)).transpose(tuple(np.argsort(order).tolist()))

    return lay


@pytest.mark.parametrize(
    "layouts",
    [(shifted, contiguous), (shifted_with_innermost(1), shifted_with_innermost(0))],
    ids=["pairs", "runs"],
)
def test_operands_that_are_not_aligned_for_wide_loads(layouts, gpu):
    call = builders.conv((1, 8, 5, 8), 8, (3, 3), bias=False, stride=2, padding=1, groups=2)
    call = call.astype(np.float32)
    gy = normal(*call.expected()[0].shape).astype(np.float32)
    x, w = (
        cupyops.Variable(lay(gpu, array))
        for lay, array in zip(layouts, call.inputs.values(), strict=True)
    )
    (y,) = call({"input": x, "weight": w})
    found = cupyops.grad([y], [x, w], [layouts[0](gpu, gy)])
    assert_close(gpu.get(y), call.expected()[0])
    for actual, expected in zip(found, gradients(call, gpu, gy)[1].values(), strict=True):
        assert_close(gpu.get(actual), expected)


@pytest.mark.parametrize(
    ("columns", "channels", "groups", "team"),
    [(n, 2, 8, team) for n, team in [(1, 32), (2, 2), (3, 4), (4, 4), (5, 32), (6, 8), (7, 8)]]
    + [(n, 4, 2, team) for n, team in [(8, 8), (9, 32), (12, 16), (16, 16), (17, 32)]]
    + [(7, 3, 2, 32), (7, 2, 3, 32)],
)
@pytest.mark.parametrize("filters", [1, 4])
def test_short_rows_take_small_teams(columns, channels, groups, team, filters, gpu):
    options = {"padding": 1, "groups": groups}
    call = builders.conv((3, groups * channels, 9, columns), groups * filters, (3, 3), **options)
    with mock.patch.object(direct, "_sum_tasks", wraps=direct._sum_tasks) as summed:
        check(call.astype(np.float32), gpu)
    assert summed.call_args.args[2].team.value == team


def test_columns_past_the_output_add_nothing_to_the_weight_gradient(gpu):
    call = builders.conv((1, 2, 3, 9), 2, (3, 3)).astype(np.float32)
    call.inputs["input"][..., -1] = np.inf
    gw = gradients(call, gpu)[1]["weight"]
    assert_array_equal(np.isfinite(gw).all(axis=(0, 1, 2)), [True, True, False])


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
    assert set(check(call.astype(np.float32), gpu)) & (TILED | UNTILED | DENSE) == expected


EPILOGUES = {
    "tiled": (builders.conv((2, 4, 9, 5), 8, (3, 3), groups=2), ["conv_tiles"]),
    "tiled transpose": (
        builders.conv_transpose((2, 3, 5, 4), 3, (3, 3), stride=2, groups=3),
        ["input_grad_tiles"],
    ),
    "untiled": (builders.conv((2, 4, 9), 6, (2,), groups=2), ["direct_conv"]),
    "untiled transpose": (builders.conv_transpose((2, 4, 9), 3, (2,)), ["direct_input_grad"]),
    "dense": (builders.conv((2, 3, 9), 6, (2,)), ["implicit_product"]),
    "dense transpose": (
        builders.conv_transpose((2, 6, 9), 3, (2,)),
        ["transpose", "implicit_product"],
    ),
    "linear": (
        Call.of("linear", input=normal(3, 5), weight=normal(4, 5), bias=normal(4)),
        ["implicit_product"],
    ),
}


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize("name", EPILOGUES)
def test_an_epilogue_adds_no_launch(name, dtype, simulated_gpu):
    call, expected = EPILOGUES[name]
    work = []
    call.astype(dtype).run(simulated_gpu)  # The first use of tensor cores checks them.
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


@pytest.mark.parametrize("kernel", [(3, 3), (2, 3)], ids=["tiled", "untiled"])
@pytest.mark.parametrize("workspace", [1, direct.WORKSPACE_BYTES], ids=["by warps", "by threads"])
def test_channels_last_weight_gradients_in_many_splits(kernel, workspace, gpu, monkeypatch):
    monkeypatch.setattr(direct, "WORKSPACE_BYTES", workspace)
    call = builders.conv((2, 6, kernel[0], 71), 3, kernel, groups=3)
    assert_channels_last_agrees(call.astype(np.float32), gpu)


@pytest.mark.parametrize("kernel", [(3, 3), (2, 3)], ids=["tiled", "untiled"])
@pytest.mark.parametrize(("channels", "filters"), [(1, 1), (1, 2), (3, 1), (4, 4)])
@pytest.mark.parametrize("build", [builders.conv, builders.conv_transpose])
def test_a_packed_weight_is_read_where_it_is_kept(build, channels, filters, kernel, simulated_gpu):
    call = build((2, 3 * channels, 4, 5), 3 * filters, kernel, groups=3).astype(np.float32)
    arrays = call.put(simulated_gpu)
    arrays["input"] = channels_last(simulated_gpu, call.inputs["input"])
    arrays["weight"] = cupyops.PackedWeight(arrays["weight"])
    call(arrays)
    with cupy_routines() as copies, launched_entries() as entries:
        (y,) = call(arrays)
    in_place = build is builders.conv or channels == filters == 1
    assert (len(entries), len(copies)) == (1, 0 if in_place else 1)
    assert_close(simulated_gpu.get(y), call.expected()[0])


@pytest.mark.parametrize("lay", [contiguous, channels_last, strided])
@pytest.mark.parametrize(("channels", "filters"), [(2, 2), (2, 17), (17, 2)])
@pytest.mark.parametrize("build", [builders.conv, builders.conv_transpose])
def test_packing_a_weight_never_adds_a_launch(build, channels, filters, lay, simulated_gpu):
    call = build((2, 2 * channels, 4, 5), 2 * filters, (3, 3), groups=2).astype(np.float32)
    arrays = call.put(simulated_gpu) | {"input": lay(simulated_gpu, call.inputs["input"])}

    def count_launches(weight):
        call(arrays | {"weight": weight})
        with cupy_routines() as copies, launched_entries() as entries:
            call(arrays | {"weight": weight})
        assert_close(simulated_gpu.get(call(arrays | {"weight": weight})[0]), call.expected()[0])
        return len(copies) + len(entries)

    weight = arrays["weight"]
    assert count_launches(cupyops.PackedWeight(weight)) <= count_launches(weight)


def test_a_packed_weight_of_four_filters_a_group_is_not_copied_in_c_order(simulated_gpu):
    call = builders.conv((2, 8, 4, 5), 8, (3, 3), groups=2).astype(np.float32)
    arrays = call.put(simulated_gpu)
    arrays["weight"] = cupyops.PackedWeight(arrays["weight"])
    call(arrays)
    with cupy_routines() as copies, launched_entries() as entries:
        (y,) = call(arrays)
    assert (entries, copies) == (["conv_tiles"], [])
    assert_close(simulated_gpu.get(y), call.expected()[0])


@pytest.mark.parametrize("groups", [1, 4, 32])
@pytest.mark.parametrize("build", [builders.conv, builders.conv_transpose])
def test_a_channels_last_views_address_changes_no_bit(build, groups, gpu):
    call = build((2, 32, 5, 6), 32, (3, 3), groups=groups).astype(np.float32)
    pixels = call.inputs["input"].transpose(0, 2, 3, 1).copy()
    views = [lay(gpu, pixels).transpose(0, 3, 1, 2) for lay in (contiguous, shifted)]
    assert_array_equal(*(gpu.get(call(call.put(gpu) | {"input": x})[0]) for x in views))
