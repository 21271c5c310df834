"""The box operators around each team, block, table and slab of their CUDA kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cupyops
from cupyops import autograd
from cupyops.core.geometry import box_grid
from cupyops.functions.boxes.primitives import BoxIou, RoiPool, RoiPoolArgmax, Suppress
from tests.boxes import reference as references
from tests.cuda.spying import cuda_module, launched_entries, replanned
from tests.operators.checks import ERROR_BOUND, FLOATS, assert_close
from tests.operators.seeded import normal


@pytest.fixture
def roi(gpu):
    return cuda_module("boxes.roi")


@pytest.fixture
def nms(gpu):
    return cuda_module("boxes.overlap")


def random_corners(count, sizes, dtype="float32"):
    """Draw boxes over a map of `sizes`, some of which leave it."""
    rng, extent = np.random.default_rng(count), np.array(sizes[::-1])
    start = rng.uniform(-0.2, 0.9, (count, len(sizes))) * extent
    return np.hstack([start, start + rng.uniform(0, 1, start.shape) * extent]).astype(dtype)


def random_boxes(count, shape, dtype="float32"):
    """Draw boxes for each image in turn, with a padding box after the last."""
    images = (np.arange(count) + 1) % (shape[0] + 1) - 1
    return np.insert(random_corners(count, shape[2:], dtype), 0, images, axis=1)


def check_maxima(gpu, x, boxes, output):
    grid = box_grid(len(x), x.shape[2:], output, (1.0,) * len(output))
    expected, indices = references.roi_pool(x, boxes, output)
    operands = gpu.put(x), gpu.put(boxes)
    y, argmax = map(gpu.get, autograd.call_all(RoiPoolArgmax(grid), *operands))
    assert argmax.dtype == np.int32
    assert_array_equal(argmax, indices)
    assert_array_equal(y, expected)
    assert_array_equal(np.signbit(y[y == 0]), np.signbit(expected[y == 0]))
    assert_array_equal(gpu.get(autograd.call(RoiPool(grid), *operands)), expected)


def check_averages(gpu, x, boxes, output, name="roi_align", **options):
    """Check the result against the reference, and the gradient as that map's transpose."""
    variable = cupyops.Variable(gpu.put(x))
    y = getattr(cupyops, name)(variable, gpu.put(boxes), output, **options)
    reference = getattr(references, name)
    assert_close(gpu.get(y), reference(x, boxes, output, **options))
    gy, direction = normal(*y.shape, seed=1).astype(x.dtype), normal(*x.shape, seed=2)
    gx = gpu.get(cupyops.grad([y], [variable], [gpu.put(gy)])[0])
    assert gx.dtype == y.dtype == x.dtype
    expected = np.vdot(gy, reference(direction, boxes, output, **options))
    allowed = 4 * ERROR_BOUND[x.dtype.name] * np.linalg.norm(gx.astype(np.float64))
    assert abs(np.vdot(gx, direction) - expected) <= allowed


def check_both(gpu, shape, count, output, dtype="float32", box_dtype="float32"):
    x, boxes = normal(*shape).astype(dtype), random_boxes(count, shape, box_dtype)
    check_maxima(gpu, x, boxes, output)
    check_averages(gpu, x, boxes, output)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("box_dtype", ["float32", "float64"])
@pytest.mark.parametrize(("channels", "wide"), [(3, False), (32, False), (32, True)])
def test_each_variant(gpu, launch, monkeypatch, channels, wide, box_dtype, dtype):
    if wide:
        monkeypatch.setattr(launch, "MAX_NARROW_INDEX", 0)
    check_both(gpu, (2, channels, 5, 6), 4, (2, 3), dtype, box_dtype)
    check_both(gpu, (1, channels, 3, 4, 5), 3, (2, 3, 2), dtype, box_dtype)


@pytest.mark.parametrize("channels", [1, 7, 8, 9, 28, 33, 36, 60, 64, 68])
def test_channels_around_a_thread_and_a_team(gpu, channels):
    check_both(gpu, (2, channels, 4, 5), 5, (2, 2))


@pytest.mark.parametrize(("channels", "block"), [(1, 128), (32, 32)])
@pytest.mark.parametrize("extra", [-1, 0, 1])
def test_bins_around_a_block(gpu, channels, block, extra):
    check_both(gpu, (2, channels, 4, 5), block + extra, (1, 1))


@pytest.mark.parametrize("memory_format", ["contiguous", "channels_last"])
@pytest.mark.parametrize("bins", [2, 3, 16, 17, 31, 32, 33, 62, 63, 64, 65, 96, 97])
def test_bins_of_a_box_around_a_tile(gpu, bins, memory_format):
    boxes_per_tile = max(32 // bins, 1)
    with cupyops.using_config("memory_format", memory_format):
        check_both(gpu, (1, 68, 2, 5), boxes_per_tile + 1, (1, bins))


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_the_largest_tile_in_each_width(gpu, dtype):
    check_both(gpu, (1, 64, 4, 5), 2, (7, 9), dtype)


@pytest.mark.parametrize("shifted", [0, 1])
def test_a_result_that_is_not_aligned_for_vectors(gpu, roi, shifted):
    x, grid = normal(1, 32, 2, 2).astype("f"), box_grid(1, (2, 2), (1, 1), (1.0, 1.0))
    boxes = random_boxes(3, x.shape)
    results = [
        gpu.xp.empty(97, dtype)[int(i == shifted) :][:96].reshape(3, 32, 1, 1)
        for i, dtype in enumerate(["float32", "int32"])
    ]
    roi.roi_pool_argmax(gpu.put(x), gpu.put(boxes), grid, *results)
    for result, expected in zip(results, references.roi_pool(x, boxes, (1, 1)), strict=True):
        assert_array_equal(gpu.get(result), expected)


@pytest.mark.parametrize(("count", "copies"), [(3, 0), (4, 1)])
@pytest.mark.parametrize("sizes", [(8, 8), (4, 8, 8)])
def test_the_map_is_copied_only_for_enough_bins(gpu, roi, monkeypatch, sizes, count, copies):
    calls, copy = [], roi.to_channels_last
    monkeypatch.setattr(roi, "to_channels_last", lambda *x: calls.append(x) or copy(*x))
    shape, output = (1, 32, *sizes), (1, 2, 2)[-len(sizes) :]
    check_averages(gpu, normal(*shape), random_boxes(count, shape), output)
    assert len(calls) == copies


@pytest.mark.parametrize("skipped", [0, 1])
def test_a_channels_last_map_whether_aligned_or_not(gpu, skipped):
    x = normal(2, 32, 5, 6)
    boxes = random_boxes(2, x.shape)
    memory = gpu.put(np.insert(x.transpose(0, 2, 3, 1).ravel(), 0, [0] * skipped))
    view = memory[skipped:].reshape(2, 5, 6, 32).transpose(0, 3, 1, 2)
    y = cupyops.roi_align(view, gpu.put(boxes), 1)
    assert_close(gpu.get(y), references.roi_align(x, boxes, 1))


@pytest.mark.parametrize("channels", [17, 68])
def test_a_grid_smaller_than_the_work(gpu, launch, monkeypatch, channels):
    monkeypatch.setattr(launch, "MAX_GRID", (1, 1, 1))
    check_both(gpu, (2, channels, 6, 6), 15, (3, 3))


@pytest.mark.parametrize("memory_format", ["contiguous", "channels_last"])
@pytest.mark.parametrize(
    ("sizes", "shared"),
    [((31, 66), False), ((32, 64), True), ((3, 1500), True), ((700, 6), True), ((40, 9, 12), True)],
)
def test_threads_share_bins_that_are_few_and_large(gpu, sizes, shared, memory_format):
    output = (1,) * (len(sizes) - 1) + (2,)
    with launched_entries() as entries, cupyops.using_config("memory_format", memory_format):
        check_both(gpu, (2, 2, *sizes), 3, output)
    assert ("merge_bin_maxima" in entries) == ("merge_bin_averages" in entries) == shared


@pytest.mark.parametrize("dtype", FLOATS)
def test_ties_and_nan_among_threads_that_share_a_bin(gpu, dtype):
    x = np.zeros((1, 3, 64, 64), dtype)
    x[0, 0, 0, 0], x[0, 1, [3, 4, 60], [50, 1, 2]], x[0, 2, [3, 4], [50, 1]] = -0.0, 1, np.nan
    check_maxima(gpu, x, np.array([[0, 0, 0, 63, 63], [0, 1, 4, 2, 4]], "f"), (1, 1))


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("memory_format", ["contiguous", "channels_last"])
@pytest.mark.parametrize("name", ["roi_pool", "roi_align"])
def test_the_gradient_of_a_few_boxes_in_slabs(gpu, name, memory_format, deterministic):
    x = cupyops.Variable(gpu.put(normal(2, 3, 20, 21).astype("f")))
    boxes = gpu.put(random_boxes(3, x.shape))
    with (
        cupyops.using_config("memory_format", memory_format),
        cupyops.using_config("deterministic", deterministic),
    ):
        y = getattr(cupyops, name)(x, boxes, 2)
        whole = gpu.get(cupyops.grad([y], [x])[0])
        indexing = cuda_module("runtime.indexing")
        with replanned(indexing, LEAST_SCRATCH_BYTES=1000), launched_entries() as entries:
            in_slabs = gpu.get(cupyops.grad([y], [x])[0])
    assert len(entries) > 20
    assert_close(in_slabs, whole)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("boxes_per_table", [0.5, 2, 4, 5, 6])
@pytest.mark.parametrize("name", ["roi_align", "ps_roi_align", "ps_roi_pool"])
def test_boxes_around_a_table(gpu, monkeypatch, name, boxes_per_table, deterministic):
    box_bytes = (1 + 5) * (1 + 2 + 2) * 8
    monkeypatch.setattr("cupyops.cuda.boxes.bins.MAX_TABLE_BYTES", int(boxes_per_table * box_bytes))
    shape = (2, 32, 4, 5)
    with cupyops.using_config("deterministic", deterministic):
        check_averages(gpu, normal(*shape).astype("f"), random_boxes(5, shape), (2, 2), name)


@pytest.mark.parametrize("sampling_ratio", [0, 1, 2, 5, 1024])
@pytest.mark.parametrize("aligned", [False, True])
def test_samples_that_share_or_skip_pixels(gpu, sampling_ratio, aligned):
    tiny, huge, inverted, empty = [2, 2, 2.1, 2.1], [-9, -9, 70, 30], [30, 9, 1, 2], [3, 3, 3, 3]
    boxes = np.insert(np.array([tiny, huge, inverted, empty, [0, 0, 40, 11]], "f"), 0, 0, axis=1)
    options = {"sampling_ratio": sampling_ratio, "aligned": aligned}
    check_averages(gpu, normal(1, 2, 11, 40), boxes, (2, 2), **options)


def test_samples_that_rounding_puts_at_one_position(gpu):
    x, half = normal(1, 1, 1, 40), np.float32(2**27)
    boxes = np.array([[0, -half, 0, half, 1]], "f")
    positions = -half + (np.arange(2**27 - 99, 2**27 + 99) + 0.5).astype("f")
    inside = positions[(positions >= -1) & (positions <= 40)]
    assert len(set(inside)) < len(inside)
    expected = np.interp(inside, np.arange(40), x.ravel()).sum() / 2**28
    assert_allclose(gpu.get(cupyops.roi_align(gpu.put(x), gpu.put(boxes), 1)), expected, 1e-12)


@pytest.mark.parametrize("box_dtype", ["float32", "float64"])
@pytest.mark.parametrize("end", [1e5, 1e12, 1e19, 1e30])
def test_a_huge_box_averages_the_pixels_that_it_covers(gpu, end, box_dtype):
    x, boxes = np.ones((1, 1, 1, 8)), gpu.put(np.array([[0, 0, 0, end, 1]], box_dtype))
    assert_allclose(gpu.get(cupyops.roi_align(gpu.put(x), boxes, 1)), 8 / end, 1e-6)
    assert gpu.get(cupyops.ps_roi_pool(gpu.put(x), boxes, 1)) == 1


@pytest.mark.parametrize("box_dtype", ["float32", "float64"])
def test_no_corner_makes_a_kernel_leave_its_arrays(gpu, box_dtype):
    largest = np.finfo(box_dtype).max
    values = [np.nan, np.inf, -np.inf, largest, -largest, 1e30, -1e30, 2**31, -(2**63), 0, 2.5]
    boxes = np.array([[0, a, 0, b, 2] for a in values for b in values], box_dtype)
    x = cupyops.Variable(gpu.put(np.ones((1, 4, 3, 3))))
    with cupyops.using_config("check_values", False):
        for name in ("roi_pool", "roi_align", "ps_roi_pool", "ps_roi_align"):
            y = getattr(cupyops, name)(x, gpu.put(boxes), 2)
            assert np.isfinite(gpu.get(cupyops.grad([y], [x])[0])).all()
            assert np.all((gpu.get(y) >= 0) & (gpu.get(y) <= 1 + 1e-12))
            assert not gpu.get(y)[~np.isfinite(boxes).all(axis=1)].any()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("channels", [31, 32])
def test_maxima_among_denormals_zeros_ties_and_nan(gpu, channels, dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    values = np.array([-np.inf, -1, -2 * tiny, -tiny, -0.0, 0, tiny, 2 * tiny, np.inf, np.nan])
    # Channels draw from ever more of the values, so that each is the largest somewhere.
    most = np.arange(channels).reshape(-1, 1, 1) % len(values)
    x = values[np.random.default_rng(0).integers(0, most + 1, (1, channels, 4, 4))].astype(dtype)
    check_maxima(gpu, x, np.array([[0, 0, 0, 3, 3]], "f"), (2, 2))


@pytest.mark.parametrize("box_dtype", ["float32", "float64"])
@pytest.mark.parametrize("row", [0, 255, 256, 299])
@pytest.mark.parametrize("wide", [False, True])
def test_the_first_bad_box_is_named(gpu, launch, monkeypatch, wide, row, box_dtype):
    if wide:
        monkeypatch.setattr(launch, "MAX_NARROW_INDEX", 0)
    boxes = np.zeros((300, 5), box_dtype)
    boxes[row:, 0] = 1
    with pytest.raises(ValueError, match=rf"row {row}\b"):
        cupyops.roi_pool(gpu.put(np.zeros((1, 1, 2, 2))), gpu.put(boxes), 1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize(("rows", "columns"), [(1025, 1), (341, 3), (3, 255), (4, 256), (5, 257)])
def test_iou_around_a_block_is_exact(gpu, rows, columns, rank, dtype):
    boxes = [random_corners(count, (9,) * rank, dtype) for count in (rows, columns)]
    iou = autograd.call(BoxIou(None), *map(gpu.put, boxes))
    assert_array_equal(gpu.get(iou), references.box_iou(*boxes))


@pytest.mark.parametrize("rank", [2, 3])
def test_corners_that_are_not_aligned_in_a_grid_smaller_than_the_work(
    gpu, launch, monkeypatch, rank
):
    monkeypatch.setattr(launch, "MAX_GRID", (1, 1, 1))
    boxes = random_corners(300, (9,) * rank)
    shifted = gpu.put(np.insert(boxes, 0, 0))[1:].reshape(boxes.shape)
    iou = autograd.call(BoxIou(None), shifted[:3], shifted)
    assert_array_equal(gpu.get(iou), references.box_iou(boxes[:3], boxes))
    kept = np.flatnonzero(gpu.get(autograd.call(Suppress(0.3), shifted, None)))
    assert_array_equal(kept, references.nms(boxes, -np.arange(300), 0.3))


def check_suppression(gpu, boxes, classes=None, threshold=0.3):
    labels = np.zeros(len(boxes)) if classes is None else classes
    expected = references.batched_nms(boxes, -np.arange(len(boxes)), labels, threshold)
    classes = None if classes is None else gpu.put(classes)
    keep = autograd.call(Suppress(threshold), gpu.put(boxes), classes)
    assert_array_equal(np.flatnonzero(gpu.get(keep)), expected)


@pytest.fixture
def small_slabs(nms, monkeypatch):
    monkeypatch.setattr(nms, "SLAB", 128)
    monkeypatch.setattr(nms, "SETTLING_BLOCK", 64)


@pytest.mark.parametrize("count", [1, 31, 32, 33, 63, 64, 65, 127, 128, 129, 300])
@pytest.mark.parametrize("run", [None, 1, 32, 100])
def test_suppression_around_a_tile_a_block_and_a_slab(gpu, small_slabs, run, count):
    classes = None if run is None else np.arange(count) // run
    check_suppression(gpu, random_corners(count, (9, 9)), classes)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("threshold", [-1.0, 0.0, 0.3, 1.0])
def test_each_variant_of_suppression(gpu, small_slabs, threshold, rank, dtype):
    check_suppression(gpu, random_corners(150, (9,) * rank, dtype), threshold=threshold)


def test_suppression_in_a_grid_smaller_than_the_work(gpu, launch, small_slabs, monkeypatch):
    monkeypatch.setattr(launch, "MAX_GRID", (1, 3, 1))
    check_suppression(gpu, random_corners(400, (9, 9)), np.arange(400) // 250)


def test_a_chain_across_full_slabs_keeps_every_other_box(gpu, nms):
    count = nms.SLAB + 70
    boxes = (np.arange(count)[:, None] * [1, 0, 1, 0] + [0, 0, 3, 1]).astype("f")
    # Classes spare the host runner most pairs. Odd runs make their chains cross every boundary.
    places = np.arange(count) % 333
    keep = autograd.call(Suppress(0.4), gpu.put(boxes), gpu.put(np.arange(count) // 333))
    assert_array_equal(gpu.get(keep), places % 2 == 0)
