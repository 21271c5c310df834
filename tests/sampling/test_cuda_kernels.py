"""Sampling around each team, round, band and group of levels of its CUDA kernels."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from cupyops import autograd
from cupyops.core.sampling import MAX_FLOAT32_SIDE, NEAREST, Ruler, Sampling
from cupyops.functions.sampling.primitives import Sample
from tests.cuda.rehearsal import Rehearsal, assert_agree, assert_agrees_with_cpu
from tests.cuda.spying import cuda_module, cupy_routines, launches, replanned
from tests.operators.calls import Call
from tests.operators.checks import assert_close
from tests.operators.layouts import channels_last, contiguous
from tests.operators.seeded import normal
from tests.sampling.builders import EDGES, MODES, grid_sample, ms_deform_attn

rounds = cuda_module("sampling.rounds")
MOST_LEVELS = cuda_module("sampling.samples").MOST_LEVELS
# The layouts of an input, and the memory formats of its result.
LAYOUTS = {
    "planes": (contiguous, "contiguous"),
    "last": (channels_last, "channels_last"),
    "last to planes": (channels_last, "contiguous"),
    "planes to last": (contiguous, "channels_last"),
}


@pytest.fixture(params=[1, 200, rounds.FULL_CARD], ids="card of {}".format)
def card(request, gpu):
    """The work that fills a card decides the teams, their steps and the bands."""
    with replanned(rounds, FULL_CARD=request.param):
        yield gpu


def outcome(call, device, arrays=(), upstream=contiguous):
    """Give the result and the gradients, with some operands already on the device."""
    variables = {key: cupyops.Variable(x) for key, x in (call.put(device) | dict(arrays)).items()}
    (y,) = call(variables)
    gy = upstream(device, normal(*y.shape).astype(y.dtype))
    grads = cupyops.grad([y], list(variables.values()), [gy])
    return dict(zip(("result", *variables), map(device.get, (y, *grads)), strict=True))


def assert_agrees_in_layout(call, layout, gpu, cpu):
    lay_out, memory_format = LAYOUTS[layout]
    upstream = channels_last if memory_format == "channels_last" else contiguous
    with cupyops.using_config("memory_format", memory_format):
        actual = outcome(call, gpu, {"input": lay_out(gpu, call.inputs["input"])}, upstream)
    assert_agree(actual, outcome(call, cpu))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5, 17, 31, 32, 33, 36, 129, 132])
def test_channels_around_each_team_and_band(card, cpu, channels, layout):
    call = grid_sample((2, channels, 3, 4), (3, 7)).astype(np.float32)
    assert_agrees_in_layout(call, layout, card, cpu)


@pytest.mark.parametrize(("channels", "layout"), [(2, "planes"), (3, "last"), (32, "last")])
@pytest.mark.parametrize("count", [1, 31, 32, 33, 127, 128, 129])
@pytest.mark.parametrize("rank", [2, 3])
def test_positions_around_each_round_and_block(card, cpu, rank, count, channels, layout):
    output = (*(1,) * (rank - 1), count)
    call = grid_sample((1, channels, *(4,) * rank), output, padding_mode="reflection")
    assert_agrees_in_layout(call.astype(np.float32), layout, card, cpu)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("mode", ["nearest", "bicubic"])
@pytest.mark.parametrize("rank", [2, 3])
def test_teams_share_the_other_modes_too(card, cpu, rank, mode, layout):
    call = grid_sample((2, 9, *(4,) * rank), (3,) * rank, mode=mode).astype(np.float16)
    assert_agrees_in_layout(call, layout, card, cpu)


@pytest.mark.parametrize("channels", [1, 3, 4, 32, 33, 36, 132])
@pytest.mark.parametrize("points", [1, 2, 7, 8, 9, 33])
def test_a_querys_samples_around_each_round(gpu, points, channels):
    call = ms_deform_attn(2, [(3, 4)], 3, channels, queries=3, points=points)
    assert_agrees_with_cpu(call.astype(np.float32), gpu, order=1)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("levels", [MOST_LEVELS, MOST_LEVELS + 1, 2 * MOST_LEVELS + 1])
@pytest.mark.parametrize("deterministic", [False, True])
def test_more_levels_than_one_launch_takes(gpu, levels, dtype, deterministic):
    sizes = [(1 + level % 3, 2 + level % 2) for level in range(levels)]
    with cupyops.using_config("deterministic", deterministic):
        assert_agrees_with_cpu(ms_deform_attn(2, sizes, 2, 4, 3, 3).astype(dtype), gpu, order=1)


def test_the_sum_over_several_launches_is_rounded_once(gpu):
    """The first launch's sum alone would overflow float16."""
    levels = MOST_LEVELS + 1
    value = np.zeros((1, levels, 1, 1), np.float16)
    value[0, [0, 1, -1], 0, 0] = 40_000, 40_000, -40_000
    weights = np.ones((1, 1, 1, levels, 1), np.float16)
    locations = np.full((*weights.shape, 2), 0.5, np.float16)
    y = cupyops.ms_deform_attn(
        gpu.put(value), [(1, 1)] * levels, gpu.put(locations), gpu.put(weights)
    )
    assert gpu.get(y).item() == 40_000


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("key", ["value", "sampling_locations", "attention_weights"])
def test_an_operand_that_starts_between_vectors(gpu, cpu, key, dtype):
    call = ms_deform_attn(2, [(3, 4), (2, 2)], 2, 8, queries=3, points=2).astype(dtype)
    array = call.inputs[key]
    shifted = gpu.put(np.insert(array, 0, 0))[1:].reshape(array.shape)
    assert_agree(outcome(call, gpu, {key: shifted}), outcome(call, cpu))


@pytest.mark.parametrize("layout", ["planes", "last"])
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize("rank", [2, 3])
def test_a_view_of_a_flow_field_is_read_in_place(simulated_gpu, cpu, rank, mode, layout):
    gpu = simulated_gpu
    call = grid_sample((2, 5, *(4,) * rank), (2, 3, 7)[-rank:], mode=mode).astype(np.float32)
    flow = contiguous(gpu, np.moveaxis(call.inputs["grid"], -1, 1))
    x = LAYOUTS[layout][0](gpu, call.inputs["input"])
    with cupy_routines() as routines:
        actual = outcome(call, gpu, {"input": x, "grid": gpu.xp.moveaxis(flow, 1, -1)})
    assert not [routine for routine in routines if routine.name == "strided copy"]
    assert_agree(actual, outcome(call, cpu))


def test_attention_is_one_launch_that_sees_only_its_operands_and_result(simulated_gpu):
    call = ms_deform_attn(2, [(3, 4), (2, 2)], 2, 8, queries=5, points=4).astype(np.float32)
    call = call.having(value=call.inputs["value"].astype(np.float16))
    rehearsal = Rehearsal(call, simulated_gpu, order=0)
    with launches() as launched, cupy_routines() as routines:
        (y,) = rehearsal.run().values()
    ((*_, arguments),) = launched
    arrays = [x for x in arguments if isinstance(x, simulated_gpu.xp.ndarray)]
    assert [x.data.ptr for x in arrays] == [x.data.ptr for x in (*rehearsal.arrays.values(), y)]
    assert not routines


def test_nearest_samples_may_have_weights(gpu):
    call = grid_sample((2, 3, 4, 5), (3, 7), mode="nearest", normalized=False).astype(np.float32)
    weights = normal(2, 3, 7).astype(np.float32)
    how = Sampling(((Ruler(5, 1.0, 0.0), Ruler(4, 1.0, 0.0)),), (0, 0), NEAREST)
    y = autograd.call(Sample(how), *call.put(gpu).values(), gpu.put(weights))
    assert_close(gpu.get(y), call.expected()[0] * weights[:, None])


def test_nearest_sampling_keeps_subnormals(gpu):
    x = np.arange(1, 5, dtype=np.uint32).view(np.float32).reshape(1, 1, 1, 4)
    grid = np.float32([[[[3, 0], [0, 0]]]])
    y = cupyops.grid_sample(gpu.put(x), gpu.put(grid), "nearest", normalized=False)
    assert_array_equal(gpu.get(y).view(np.uint32).ravel(), [4, 1])


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize(("padding_mode", "align_corners"), EDGES)
@pytest.mark.parametrize("mode", MODES)
def test_ties_and_far_positions_go_as_on_the_cpu(
    gpu, cpu, mode, padding_mode, align_corners, normalized
):
    coordinates = [0, -1, 0.5, -0.5, 2.5, 4, 2**20 + 0.25, -(2**31), 3e38, -np.inf, np.nan]
    grid = np.array([[list(itertools.product(coordinates, repeat=2))]])
    options = {"padding_mode": padding_mode, "align_corners": align_corners}
    call = grid_sample((1, 2, 1, 5), (1, 1), mode=mode, normalized=normalized, **options)
    call = call.having(grid=grid).astype(np.float32)
    assert_agree(outcome(call, gpu), outcome(call, cpu))


@pytest.mark.parametrize(("padding_mode", "align_corners"), EDGES)
def test_the_longest_axis_that_float32_can_name(gpu, cpu, padding_mode, align_corners):
    side = MAX_FLOAT32_SIDE
    x = np.zeros((1, 1, 1, side), np.uint8)
    x[..., :3], x[..., -3:] = (1, 2, 3), (4, 5, 6)
    grid = np.zeros((1, 1, 8, 2), np.float32)
    grid[..., 0] = 0, -2, side - 1, side, side + 2, 2 * side - 2, 2 * side, -side
    options = {"padding_mode": padding_mode, "align_corners": align_corners, "normalized": False}
    call = Call("grid_sample", {"input": x, "grid": grid}, {"mode": "nearest", **options})
    assert_array_equal(call.run(gpu), call.run(cpu))
