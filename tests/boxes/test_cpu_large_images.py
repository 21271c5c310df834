"""Images too large for one crop, band or thread, which the CPU reads where they lie."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from cupyops.core.geometry import box_grid
from cupyops.cpu import roi_pool_argmax
from tests.boxes.builders import roi
from tests.boxes.cases import ROI
from tests.cpu.peaks import traced
from tests.operators.checks import assert_close, assert_matches_reference, gradients
from tests.operators.formats import ChannelsLast
from tests.operators.layouts import byte_swapped, channels_last, layouts, reversed_axes, unaligned
from tests.operators.seeded import normal

pytestmark = pytest.mark.cpu

SCATTERED = [
    [0, 0, 0, 319, 299],
    [0, 3.3, 4.1, 9.2, 11.8],
    [0, 5, 2, 12, 9],
    [0, 301, 280, 330, 290],
    [0, 250.5, 200.5, 20.5, 30.5],
    [-1, 0, 0, 9, 9],
    [0, 400, 0, 410, 299],
]


def with_gradient(function, x, gy):
    variable = cupyops.Variable(x)
    y = function(variable)
    return y.array, cupyops.grad([y], [variable], [gy])[0].array


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {"output_size": 2}) for name in ROI),
        ("roi_align", {"output_size": 1}),
        ("roi_align", {"output_size": (5, 6), "sampling_ratio": 2, "aligned": True}),
        ("ps_roi_align", {"output_size": 2, "sampling_ratio": 3}),
    ],
    ids=str,
)
def test_every_layout_and_thread_count_gives_the_same_bits(cpu, name, options, set_threads):
    boxes = np.array(SCATTERED, "float32")
    call = roi(name, (1, 4, 300, 320), 1, **options).having(boxes=boxes).astype("float32")
    x, (y,) = call.inputs["input"], assert_matches_reference(call, cpu)
    gy = normal(*y.shape).astype("float32")
    set_threads(1)
    gx = gradients(call, cpu, gy)[1]["input"]
    assert_close(np.float32([np.vdot(gx.astype(float), x)]), [np.vdot(gy.astype(float), y)], 10)
    for threads, layout in enumerate(layouts(cpu), 2):
        set_threads(threads)
        found = with_gradient(
            lambda v: getattr(cupyops, name)(v, boxes, **options), layout(cpu, x), layout(cpu, gy)
        )
        assert_array_equal(found[0], y, strict=True)
        assert_array_equal(found[1], gx, strict=True)


@pytest.mark.parametrize("name", ["roi_pool", "roi_align"])
def test_boxes_that_cannot_all_share_a_crop(cpu, name, set_threads):
    """Crops and bands are cut, and the sums of the gradient are in float64."""
    set_threads(3)
    call = roi(name, (1, 16, 300, 290), 1, output_size=12)
    starts = np.random.default_rng(0).uniform(0, 1, (40, 2)) ** 3 * 280
    boxes = np.column_stack([np.zeros(40), starts, starts + 2 + starts[:, :1] / 9])
    call = call.having(boxes=np.concatenate([boxes, boxes[:1].repeat(9, 0)])).astype("float32")
    (y,) = call.run(cpu)
    gy = normal(*y.shape).astype("float32")
    gx = gradients(call, cpu, gy)[1]["input"]
    assert_array_equal(gradients(ChannelsLast.like(call), cpu, gy)[1]["input"], gx)
    one_channel = call.having(input=call.inputs["input"][:, :1].astype(float))
    assert_close(y[:, :1], one_channel.expected()[0])
    assert_close(gx[:, :1], gradients(one_channel, cpu, gy[:, :1])[1]["input"])


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("channels", [1, 2, 4])
@pytest.mark.parametrize(("wild", "winner"), [(2, 0), (np.nan, -1), (-0.0, 0), (-np.inf, None)])
def test_ties_and_nan_across_lanes_and_parts(wild, winner, channels, threads, dtype, set_threads):
    set_threads(threads)
    places = [1213, 1214, 1222, 50003, 70001, 70010]
    x = np.full((1, channels, 72000), min(-1, wild), dtype)
    x[..., places] = wild
    x[..., places[1:]] += 0  # which makes the later zeros positive
    x, box = x.reshape(1, channels, 240, 300), np.array([[0, 0, 0, 299, 239]])
    ones = np.ones((1, channels, 1, 1), dtype)
    y, gx = with_gradient(lambda v: cupyops.roi_pool(v, box, 1), x, ones)
    assert_array_equal(y, ones * wild)
    assert np.isnan(wild) or (np.signbit(y) == np.signbit(wild)).all()
    assert (gx.reshape(channels, -1).argmax(1) == (0 if winner is None else places[winner])).all()


def test_a_box_reads_only_its_own_samples():
    """No copy of this image would fit in memory, nor end."""
    side = 1 << 20
    x = np.broadcast_to(np.arange(side, dtype=">f4"), (1, 1, side, side))
    whole, corners = [[0, 0, 0, side, side]], [[0, 0, 0, 3, 3], [0, *[side - 4] * 2, *[side] * 2]]
    y = cupyops.roi_align(x, np.array(whole, float), 8, sampling_ratio=2, aligned=True)
    assert_close(y[0, 0, 0], (np.arange(8) + 0.5) * side / 8 - 0.5)
    assert cupyops.roi_pool(x, np.array(corners), 1).ravel().tolist() == [3, side - 1]
    assert cupyops.ps_roi_pool(x, np.array(corners), 1).ravel().tolist() == [1, side - 2.5]


def test_indices_beyond_int32():
    side = 1 << 16
    x = np.broadcast_to(np.arange(side, dtype="float32"), (1, 1, side, side))
    y, argmax = np.empty((1, 1, 1, 1), "float32"), np.empty((1, 1, 1, 1), "int64")
    grid = box_grid(1, (side, side), (1, 1), (1.0, 1.0))
    roi_pool_argmax(x, np.array([[0.0, 5, side - 2, 9, side - 1]]), grid, y, argmax)
    assert (y.item(), argmax.item()) == (9, (side - 2) * side + 9)


@pytest.mark.parametrize(
    ("shape", "dtype", "layout"),
    [
        ((1, 1, 2048, 2048), "float32", reversed_axes),
        ((1, 1, 2048, 4096), "float16", unaligned),
        ((1, 16, 512, 512), "float32", channels_last),
        ((1, 4, 64, 128, 128), "float32", byte_swapped),
    ],
)
def test_scratch_is_under_a_tenth_of_the_input(cpu, shape, dtype, layout, set_threads):
    set_threads(2)
    x = layout(cpu, np.zeros(shape, dtype))
    rank = len(shape) - 2
    boxes = np.array([[0, *[0] * rank, *shape[:1:-1]], *[[0, *[1] * rank, *[2] * rank]] * 600])
    memory_format = "channels_last" if layout is channels_last else "contiguous"
    for name in ROI if rank == 2 else ROI[:2]:
        variable = cupyops.Variable(x)
        with cupyops.using_config("memory_format", memory_format):
            y, peak = traced(getattr(cupyops, name), variable, boxes, 1)
        assert peak < x.nbytes / 10, name
        gy = cupyops.Variable(np.ones_like(y.array))
        (gx,), peak = traced(cupyops.grad, [y], [variable], [gy], enable_double_backprop=True)
        assert x.nbytes <= peak < 1.1 * x.nbytes, name
        assert traced(cupyops.grad, [gx], [gy], [x])[1] < x.nbytes / 10, name
