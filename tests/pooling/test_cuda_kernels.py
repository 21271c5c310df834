"""Each way in which the GPU pools and selects, at the edges of its tiles and teams."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from cupyops import autograd
from cupyops.autograd.selection import Gather, ScatterAdd
from cupyops.core.geometry import Selection
from cupyops.functions.pooling.primitives import LastWriters, Unpool
from tests.cuda.spying import cuda_module, launched_entries
from tests.operators.calls import Call
from tests.operators.checks import FLOATS, assert_close, assert_matches_reference
from tests.operators.layouts import channels_last
from tests.operators.seeded import normal
from tests.pooling import builders
from tests.pooling import reference as references
from tests.pooling.cuda_checks import assert_average_is_right, assert_maximum_is_right, awkward

teams, tiles = cuda_module("pooling.teams"), cuda_module("pooling.maximum_tiles")
backend = cuda_module("pooling.selection")
PLANES, ROWS = cuda_module("runtime.planes").PLANES, tiles.ROWS
TILE_KERNELS = {"max_pool_tiles", "scatter_tiles"}
STRIP_KERNELS = {"max_pool_strips", "scatter_strips"}
SMALL_PLANES = cuda_module("pooling.average").SMALL_PLANES
WARP = cuda_module("runtime.indexing").WARP


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize(("depth", "side", "step"), tiles.WINDOWS)
def test_tiles_with_every_padding_and_remainder(depth, side, step, dtype, gpu):
    kernel, stride = (depth, side, side), (min(depth, step), step, step)
    heights = itertools.cycle(range((ROWS - 2) * step + side, (ROWS + 1) * step + side))
    for extra, before, after in itertools.product(range(3), range(side), (0, side - 1)):
        padding = [(min(before, k - 1), min(after, k - 1)) for k in kernel]
        shape = (2, depth + extra, max(next(heights) - before - after, 1), side + extra)
        options = {"kernel_size": kernel, "stride": stride, "padding": padding}
        options["ceil_mode"] = extra == 1
        with launched_entries() as entries:
            call = Call("max_pool3d", {"input": awkward(shape, dtype)}, options)
            assert_maximum_is_right(call, gpu)
        assert set(entries) in (TILE_KERNELS, STRIP_KERNELS)


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize(("depth", "side", "step"), tiles.WINDOWS)
def test_strips_at_the_edges_of_warps(depth, side, step, dtype, gpu):
    outer = side - step
    two_strips = 2 * (WARP - outer)
    rows = [1, 2, 5, WARP // 2, WARP // 2 + 1, WARP, WARP + 1, two_strips, two_strips + 1]
    befores = itertools.cycle(range(outer + 1))
    window = {"kernel_size": (depth, side, side), "stride": (min(depth, step), step, step)}
    for cells, is_short in itertools.product(rows, (False, True, False)[: outer + 1]):
        before = next(befores)
        after = 0 if is_short and cells > side else outer - before
        padding = [(depth // 3, 0), (outer, 0), (before, after)]
        x = awkward((2, depth, (ROWS + 1) * step, cells * step), dtype)
        with launched_entries() as entries:
            call = Call("max_pool3d", {"input": x}, window | {"padding": padding})
            assert_maximum_is_right(call, gpu)
        assert set(entries) == STRIP_KERNELS


@pytest.mark.parametrize(
    ("name", "window"),
    [
        ("max_pool2d", {"kernel_size": 2}),
        ("max_pool2d", {"kernel_size": (1, 4), "stride": 2, "padding": (0, 2)}),
        ("avg_pool2d", {"kernel_size": 2}),
        ("adaptive_avg_pool2d", {"output_size": (1, 2)}),
    ],
)
def test_a_view_whose_pairs_are_not_aligned_gives_the_same_bits(name, window, gpu):
    x = normal(3, 4, 40).astype(np.float32)
    view = gpu.put(np.append(x[0, 0, 0], x))[1:].reshape(x.shape)
    pool = getattr(cupyops, name)
    assert_array_equal(gpu.get(pool(view, **window)), gpu.get(pool(gpu.put(x), **window)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("width", [2, 10, 11, 70])
def test_windows_of_whole_pairs_and_their_odd_neighbours(width, dtype, gpu):
    x = awkward((PLANES + 1, 3, width), dtype)
    for kernel, stride, padding in [(2, 2, 0), (4, 2, 2), (36, 8, 18), (4, 2, 1), (4, 3, 2)]:
        window = {"kernel_size": (2, kernel), "stride": (1, stride), "padding": (0, padding)}
        window["ceil_mode"] = True
        assert_maximum_is_right(Call("max_pool2d", {"input": x}, window), gpu)
        assert_average_is_right(builders.pool("avg_pool2d", x.shape, **window).astype(dtype), gpu)


@pytest.mark.parametrize("planes", [1, WARP - 1, WARP, WARP + 1])
@pytest.mark.parametrize("pixels", [SMALL_PLANES[0] - 1, 8, 49, 64, 127, SMALL_PLANES[-1] + 1])
def test_global_averages_of_small_planes(planes, pixels, gpu):
    calls = [
        builders.pool("adaptive_avg_pool1d", (planes, pixels), output_size=1),
        builders.pool(
            "avg_pool2d", (planes, pixels, 1), kernel_size=(pixels, 1), divisor_override=3
        ),
    ]
    for call in calls:
        with launched_entries() as entries:
            assert_matches_reference(call.astype(np.float32), gpu)
        assert (entries == ["average_small_planes"]) == (pixels in SMALL_PLANES)


@pytest.mark.parametrize("planes", [1, PLANES - 1, PLANES, PLANES + 1])
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_thread_with_too_few_planes(planes, dtype, gpu):
    window = {"kernel_size": (2, 3), "stride": (1, 2), "padding": 1}
    x = awkward((planes, 5, 6), dtype)
    assert_maximum_is_right(Call("max_pool2d", {"input": x}, window), gpu)
    assert_average_is_right(builders.pool("avg_pool2d", x.shape, **window).astype(dtype), gpu)


@pytest.mark.parametrize("stride", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("dilation", [2, 3, 4, 5, 6])
def test_strides_and_dilations_with_any_common_factor(stride, dilation, gpu):
    window = {"kernel_size": 4, "stride": stride, "dilation": dilation, "padding": ((5, 3),)}
    call = Call("max_pool1d", {"input": awkward((2, 41), np.float32)}, window)
    assert_maximum_is_right(call, gpu)


@pytest.mark.parametrize("nans", [0, 0.01])
@pytest.mark.parametrize(
    ("shape", "merges"),
    [
        ((1, 1, 7), False),
        ((1, 1, 8), False),
        ((1, 7, 7), False),
        ((3, 5, 17), False),
        ((1, 1, 255), False),
        ((1, 1, 257), True),
        ((1, 1, 510), False),  # These two are read in pairs.
        ((128, 2, 2), True),
        ((5, 13, 33), True),
    ],
)
def test_teams_of_every_size_and_shape(shape, merges, nans, gpu):
    x = awkward((PLANES + 1, *shape), np.float32, nans)
    with launched_entries() as entries:
        assert_maximum_is_right(Call("adaptive_max_pool3d", {"input": x}, {"output_size": 1}), gpu)
        average = builders.pool("adaptive_avg_pool3d", x.shape, output_size=1)
        assert_average_is_right(average.astype(np.float32), gpu)
    assert ("merge_maxima" in entries) == ("merge_averages" in entries) == merges


@pytest.mark.parametrize("output_size", [(2, 1, 1), (1, 1, 2), (1, 3, 1)], ids=str)
def test_teams_that_span_several_axes(output_size, gpu):
    x, options = awkward((PLANES + 1, 40, 9, 4), np.float32, 0.003), {"output_size": output_size}
    assert_maximum_is_right(Call("adaptive_max_pool3d", {"input": x}, options), gpu)
    assert_average_is_right(builders.pool("adaptive_avg_pool3d", x.shape, **options), gpu)


def test_a_team_with_more_warps_than_a_block_has_threads(gpu):
    x = np.ones((1, 2**16 + 5), np.float32)
    x[0, [-2, -1]] = 2
    y, index = cupyops.adaptive_max_pool1d(gpu.put(x), 1, return_indices=True)
    assert (gpu.get(y).item(), gpu.get(index).item()) == (2, x.size - 2)
    assert gpu.get(cupyops.adaptive_avg_pool1d(gpu.put(x), 1)).item() == np.float32(x.mean())


def test_teams_whose_windows_lie_mostly_in_the_padding(gpu):
    window = {"kernel_size": 600, "stride": 299, "padding": 299}
    x = awkward((2, 310), np.float32, nans=0)
    assert_maximum_is_right(Call("max_pool1d", {"input": x}, window), gpu)
    for count_include_pad in (False, True):
        call = builders.pool("avg_pool1d", x.shape, count_include_pad=count_include_pad, **window)
        assert_average_is_right(call, gpu)


def test_a_full_card_leaves_each_window_to_one_thread_and_keeps_long_sums(gpu, monkeypatch):
    monkeypatch.setattr(teams, "FULL_CARD", 1)
    x = gpu.put(np.full((1, 50_000, 4), 0.1, np.float32))
    with launched_entries() as entries:
        y = cupyops.adaptive_avg_pool2d(x, (1, 4))
    assert entries == ["avg_pool"]
    assert_close(gpu.get(y), np.full((1, 1, 4), 0.1))


@pytest.mark.parametrize(("size", "outputs"), [(7, 3), (3, 7), (1, 5), (64, 63), (10, 4)])
@pytest.mark.parametrize("wide", [False, True])
def test_adaptive_windows_in_both_widths(size, outputs, wide, gpu, launch, monkeypatch):
    if wide:
        monkeypatch.setattr(launch, "MAX_NARROW_INDEX", -1)
    options = {"output_size": (outputs, size)}
    x = awkward((2, size, outputs), np.float32)
    assert_maximum_is_right(Call("adaptive_max_pool2d", {"input": x}, options), gpu)
    assert_average_is_right(builders.pool("adaptive_avg_pool2d", x.shape, **options), gpu)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint32", "int64", "uint64"])
def test_integers_at_the_ends_of_their_range(dtype, gpu):
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    x = np.array([[low, low, low, low, high - 1, high, high, low + 1, low]], dtype)
    for window in [{"stride": 1}, {"dilation": 12, "padding": 6, "stride": 1}]:
        actual = cupyops.max_pool1d(gpu.put(x), 2, return_indices=True, **window)
        for result, expected in zip(actual, references.max_pool(1, x, 2, **window), strict=True):
            assert_array_equal(gpu.get(result), expected, strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32"])
@pytest.mark.parametrize(
    ("width", "window", "entry"),
    [
        (10, {"kernel_size": 3, "stride": 2, "padding": 1}, "max_pool_strips"),
        (11, {"kernel_size": 3, "stride": 2, "padding": 1}, "max_pool_tiles"),
        (11, {"kernel_size": 7, "stride": 1, "padding": 3}, "scan_maxima"),
    ],
)
def test_integers_take_the_kernels_of_floats(width, window, entry, dtype, gpu):
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    # As floats, some of these would be NaN, and the two in the middle of an unsigned range zeros.
    values = np.array([low, low + 1, 0, high // 2, high // 2 + 1, high - 1, high], dtype)
    most = np.arange(len(values)).reshape(-1, 1, 1)
    x = values[np.random.default_rng(0).integers(0, most + 1, (len(values), 9, width))]
    with launched_entries() as entries:
        actual = cupyops.max_pool2d(gpu.put(x), return_indices=True, **window)
    assert set(entries) == {entry}
    for result, expected in zip(actual, references.max_pool(2, x, **window), strict=True):
        assert_array_equal(gpu.get(result), expected, strict=True)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_indices_out_of_range_select_nothing(dtype, gpu):
    limits = np.iinfo(dtype)
    indices = gpu.put(np.array([[2, -1, 3, 2], [limits.max, limits.min, 0, -2]], dtype))
    selection = Selection((2, 3), 1)
    source, values = (gpu.put(np.arange(1.0, 2 * n + 1).reshape(2, n)) for n in (3, 4))
    gathered = autograd.call(Gather(selection), source, indices, None)
    scattered = autograd.call(ScatterAdd(selection), values, indices, None)
    unpooled = autograd.call(Unpool(selection), values, indices)
    winners = autograd.call(LastWriters(selection), indices)
    assert gpu.get(gathered).tolist() == [[3, 0, 0, 3], [0, 0, 4, 0]]
    assert gpu.get(scattered).tolist() == [[0, 0, 5], [7, 0, 0]]
    assert gpu.get(unpooled).tolist() == [[0, 0, 4], [7, 0, 0]]
    assert gpu.get(winners).tolist() == [[-1, -1, -1, 2], [-1, -1, 0, -1]]
    assert backend.find_bad_index(indices, 3) == 2
    assert backend.find_bad_index(indices, 4) == 4
    assert backend.find_bad_index(indices[:1], 2**63) is None


def test_boxes_that_name_no_image_select_nothing(gpu):
    images = np.array([1, -1, 2, 0.5, np.nan, np.inf, -1e30, 0], np.float32)
    boxes = gpu.put(np.repeat(images[:, None], 3, axis=1))
    indices, selection = gpu.put(np.ones((8, 1, 1), np.int32)), Selection((2, 1, 2), 1)
    x, gy = gpu.put(np.arange(4.0).reshape(2, 1, 2)), gpu.put(np.ones((8, 1, 1)))
    gathered = autograd.call(Gather(selection), x, indices, boxes)
    scattered = autograd.call(ScatterAdd(selection), gy, indices, boxes)
    assert gpu.get(gathered).ravel().tolist() == [3, 0, 0, 0, 0, 0, 0, 1]
    assert gpu.get(scattered).ravel().tolist() == [0, 1, 0, 1]


def test_the_first_bad_index_is_counted_in_c_order_whatever_the_layout(gpu):
    indices = np.zeros((2, 3, 4), np.int64)
    indices[1, 0, 3] = indices[1, 2, 0] = 9
    assert backend.find_bad_index(channels_last(gpu, indices), 9) == 15


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "bool"])
@pytest.mark.parametrize("size", [(5, 7), (24, 25)], ids=str)
def test_ties_and_nans_among_channels_last_teams(size, dtype, gpu):
    shape = (2, PLANES + 2, *size)
    x = awkward(shape, dtype, 0.003) if "float" in dtype else normal(*shape).round().astype(dtype)
    with launched_entries() as entries:
        actual = cupyops.adaptive_max_pool2d(channels_last(gpu, x), 1, return_indices=True)
    assert entries == ["max_pool", "merge_maxima"]
    for result, expected in zip(actual, cupyops.adaptive_max_pool2d(x, 1, True), strict=True):
        assert_array_equal(gpu.get(result), expected, strict=True)
