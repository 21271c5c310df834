"""Long windows on the GPU, at the edges of their runs, pyramids and slabs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.cuda.spying import cuda_module, launched_entries, replanned
from tests.operators.calls import Call
from tests.operators.checks import assert_close, gradients
from tests.operators.seeded import normal
from tests.pooling import builders
from tests.pooling.cuda_checks import assert_average_is_right, assert_maximum_is_right, awkward

scans, indexing = cuda_module("pooling.scans"), cuda_module("runtime.indexing")
RUN, FAN = scans.WINDOWS_PER_THREAD, 2**scans.FAN_BITS


@pytest.fixture
def every_window_scans():
    with replanned(scans, READS_PER_PASS=1e-9):
        yield


def check_both(gpu, shape, dtype="float32", nans=0.002, **window):
    rank = len(window["kernel_size"])
    with launched_entries() as entries:
        call = Call(f"max_pool{rank}d", {"input": awkward(shape, dtype, nans)}, window)
        assert_maximum_is_right(call, gpu)
        if "dilation" not in window:
            average = builders.pool(f"avg_pool{rank}d", shape, count_include_pad=False, **window)
            assert_average_is_right(average.astype(dtype), gpu)
    assert not {"max_pool", "avg_pool", "avg_pool_transpose", "scatter_in_windows"} & set(entries)
    return entries


@pytest.mark.parametrize("kernel", [2 * FAN - 1, 2 * FAN, 2 * FAN**2 - 1, 2 * FAN**2])
def test_a_pyramid_gains_a_level_when_a_window_must_hold_one_of_its_cells(kernel, gpu):
    window = {"kernel_size": (kernel,), "stride": 1, "padding": kernel // 2}
    entries = check_both(gpu, (1, kernel + 3 * RUN + 5), **window)
    levels = (kernel >= 2 * FAN) + (kernel >= 2 * FAN**2)
    assert entries.index("scan_maxima") == levels


@pytest.mark.parametrize(("kernel", "scanned"), [(23, False), (24, True)])
def test_short_windows_are_read_directly(kernel, scanned, gpu):
    with launched_entries() as entries:
        cupyops.avg_pool1d(gpu.put(np.ones((1, 50), "f")), kernel, stride=1, padding="same")
    assert entries == ["scan_averages" if scanned else "avg_pool"]


@pytest.mark.parametrize("stride", [1, 2, 3, 7])
@pytest.mark.parametrize("kernel", [1, 2, 5, RUN - 1, RUN, 45])
def test_windows_around_a_core_and_a_run(kernel, stride, gpu, every_window_scans):
    window = {"kernel_size": (2, kernel), "stride": (1, stride), "ceil_mode": True}
    check_both(gpu, (2, 3, 59), padding=[(0, 0), (kernel - 1, kernel // 3)], **window)


@pytest.mark.parametrize(
    ("stride", "dilation"), [(1, 2), (2, 2), (2, 3), (6, 4), (1, 70), (1, 300)]
)
def test_phases_of_unequal_length(stride, dilation, gpu, every_window_scans):
    kernel = 2 * FAN + 1 if dilation < 70 else 2
    padding = [((kernel - 1) * dilation,) * 2]
    window = {"kernel_size": (kernel,), "stride": stride, "dilation": dilation, "padding": padding}
    check_both(gpu, (2, 191), **window)


@pytest.mark.parametrize("lines", [scans.SCAN_BLOCK - 1, scans.SCAN_BLOCK, scans.SCAN_BLOCK + 1])
def test_lines_around_a_block(lines, gpu, every_window_scans):
    check_both(gpu, (1, 5, lines), kernel_size=(3, 1), stride=1)
    check_both(gpu, (lines, 5), kernel_size=(3,), stride=1)


@pytest.mark.parametrize("room", [1, 2000, 12_000, 60_000])
@pytest.mark.parametrize("memory_format", ["contiguous", "channels_last"])
@pytest.mark.parametrize(
    ("shape", "kernel"),
    [((2, 2, 37, 9), (33, 4)), ((1, 2, 2, 3, 36), (2, 2, 32)), ((1, 2, 3, 7, 6), (1, 5, 4))],
    ids=str,
)
def test_slabs_of_every_kind(shape, kernel, memory_format, room, gpu, every_window_scans):
    with (
        replanned(indexing, LEAST_SCRATCH_BYTES=room),
        cupyops.using_config("memory_format", memory_format),
        cupyops.using_config("deterministic", room == 2000),
    ):
        check_both(gpu, shape, kernel_size=kernel, stride=1, padding="same")


@pytest.mark.parametrize("room", [40, 2**24])
def test_gradients_of_adaptive_windows_that_crowd_their_inputs(room, gpu):
    x, options = awkward((2, 5, 3), np.float32), {"output_size": (7, 130)}
    with replanned(indexing, LEAST_SCRATCH_BYTES=room), launched_entries() as entries:
        assert_maximum_is_right(Call("adaptive_max_pool2d", {"input": x}, options), gpu)
        average = builders.pool("adaptive_avg_pool2d", x.shape, **options)
        assert_average_is_right(average.astype(np.float32), gpu)
    assert {"scatter_columns", "scan_averages"} <= set(entries)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_an_outlier_reaches_only_the_windows_that_cover_it(value, gpu):
    x = normal(1, 40, 70).astype(np.float32)
    window = {"kernel_size": (5, 35), "stride": 1, "padding": (2, 17)}
    spoilt, covered = x.copy(), np.zeros(x.shape, bool)
    spoilt[0, 20, 31], covered[0, 18:23, 14:49] = value, True
    call = Call("avg_pool2d", {"input": x}, window)
    forward = [call.having(input=array).run(gpu)[0] for array in (x, spoilt)]
    backward = [gradients(call, gpu, array)[1]["input"] for array in (x, spoilt)]
    for clean, result in (forward, backward):
        assert_array_equal(result[~covered], clean[~covered])
        np.testing.assert_allclose(result[covered], value / 175, rtol=1e-5)


def test_a_long_average_of_one_value_keeps_its_digits(gpu):
    x = gpu.put(np.full((1, 40_100), 0.1, np.float32))
    with replanned(indexing, LEAST_SCRATCH_BYTES=1):
        assert_close(gpu.get(cupyops.avg_pool1d(x, 40_000, stride=1)), np.full((1, 101), 0.1))
