"""The implicit product, in each tile and each way of reading, with tensor cores and without."""

import functools
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from benchmarks.contenders.graphs import capture_cupy
from cupyops import self_check
from tests.convolution import builders
from tests.cuda.spying import cuda_module, cupy_routines, launched_entries, launches, replanned
from tests.cuda.standin.devices import Traffic, counting_traffic
from tests.operators.calls import Call
from tests.operators.checks import assert_close
from tests.operators.layouts import channels_last, contiguous, fortran, reversed_axes, shifted
from tests.operators.seeded import normal

implicit, methods = cuda_module("convolution.implicit"), cuda_module("convolution.methods")
BUILDERS = (builders.conv, builders.conv_transpose)
LAYOUTS = {"contiguous": contiguous, "channels_last": channels_last}
both_ways = pytest.mark.parametrize("build", BUILDERS)
both_formats = pytest.mark.parametrize("memory_format", LAYOUTS)


@pytest.fixture(autouse=True)
def _never_direct(monkeypatch, gpu):
    monkeypatch.setattr(methods.direct, "WIDEST_GROUP", 0)
    for tile in implicit.TILES:  # The first use has launches of its own.
        implicit.has_sound_tensor_cores(0, tile)


@pytest.fixture(params=implicit.TILES, ids=["large", "narrow", "small"])
def tile(request, monkeypatch):
    monkeypatch.setattr(implicit, "_choose_tile", lambda *sizes: request.param)
    return request.param


@pytest.fixture(params=["float32", "float16", "float16 without tensor cores"])
def dtype(request, monkeypatch):
    if "without" in request.param:
        monkeypatch.setattr(implicit, "has_sound_tensor_cores", lambda *place: False)
    return np.dtype(request.param.split()[0])


def run(call, gpu, memory_format="contiguous", **replaced):
    lay = LAYOUTS[memory_format]
    maps = {key: lay(gpu, call.inputs[key]) for key in ("input", "residual") if key in call.inputs}
    with cupyops.using_config("memory_format", memory_format):
        return gpu.get(call(call.put(gpu) | maps | replaced)[0])


def check(call, gpu, memory_format="contiguous"):
    with launched_entries() as entries:
        y = run(call, gpu, memory_format)
    assert entries[-1] == "implicit_product"
    assert y.dtype == call.dtype
    assert_close(y, call.expected()[0], what=repr(call))


@both_formats
@pytest.mark.parametrize("extra", [-1, 0, 1])
def test_rows_filters_and_terms_around_a_tile(extra, memory_format, tile, dtype, gpu):
    depth = 64 // dtype.itemsize * tile.SLICES
    call = builders.conv((1, depth + extra, tile.ROWS + extra), tile.COLUMNS + extra, (1,))
    check(builders.with_epilogue(call, "relu").astype(dtype), gpu, memory_format)


@pytest.mark.parametrize("filters", [7, 8, 9, 64 + 8])
def test_few_filters_in_the_last_tile(filters, tile, gpu):
    check(builders.conv((1, 5, 3), filters, (2,)).astype(np.float32), gpu)


WINDOWS = {
    "padded": {"kernel": (3, 3), "padding": (1, 2)},
    "in pairs": {"kernel": (2, 3), "stride": 2, "padding": 1},
    "patches": {"kernel": (1, 4), "stride": (2, 4)},
    "dilated": {"kernel": (2, 2), "stride": (3, 2), "dilation": (2, 4), "padding": 2},
}


@both_ways
@both_formats
@pytest.mark.parametrize(("window", "channels"), list(zip(WINDOWS, (8, 3, 8, 5), strict=True)))
def test_each_way_of_reading(window, channels, build, memory_format, tile, dtype, gpu):
    size = (3, 4) if build is builders.conv_transpose else (5, 8)
    groups = 2 if window == "padded" else 1
    call = build((2, groups * channels, *size), 6, groups=groups, **WINDOWS[window])
    check(call.astype(dtype), gpu, memory_format)


@pytest.mark.parametrize("stride", [1, 2, 3, 4, 6])
def test_every_phase_of_a_transpose(stride, gpu):
    for kernel, dilation, padding in itertools.product((1, 2, 5), (1, 2, 3, 4), (0, 1)):
        options = {"stride": stride, "dilation": dilation, "padding": ((padding, 0),)}
        options["output_padding"] = padding * (stride - 1)
        call = builders.conv_transpose((1, 2, 3), 2, (kernel,), **options)
        check(call.astype(np.float32), gpu)


@both_ways
def test_a_volume_with_another_window_on_each_axis(build, gpu):
    options = {"stride": (2, 1, 3), "dilation": (1, 2, 2), "padding": ((1, 0), (2, 2), (0, 1))}
    check(build((2, 3, 4, 3, 5), 4, (3, 2, 2), **options).astype(np.float32), gpu)


@pytest.mark.parametrize(
    ("name", "terms"),
    [(name, run + extra) for name, run in [("float32", 256), ("float16", 4096)] for extra in (0, 1)]
    + [("float32", 20_000)],
)
def test_long_sums_of_one_value_keep_their_digits(name, terms, gpu):
    call = Call.of("linear", input=np.full((1, terms), 0.1), weight=np.ones((2, terms)))
    check(call.astype(name), gpu)


def test_the_longest_sums_go_to_cublas(gpu):
    x = gpu.xp.ones((1, implicit.MOST_TERMS + 1), np.float32)
    with launched_entries() as entries:
        assert gpu.get(cupyops.linear(x, x)).item() == x.size
    assert "implicit_product" not in entries


@pytest.mark.parametrize("residual", [contiguous, fortran])
@pytest.mark.parametrize("weight", [contiguous, fortran, shifted])
@pytest.mark.parametrize("lay", [contiguous, fortran, shifted])
def test_linear_reads_its_operands_in_place(lay, weight, residual, simulated_gpu):
    arrays = {"input": normal(5, 8), "weight": normal(3, 8), "residual": normal(5, 3)}
    call = Call.of("linear", **arrays).astype(np.float32)
    layouts = zip(call.inputs.items(), (lay, weight, residual), strict=True)
    placed = {key: layout(simulated_gpu, array) for (key, array), layout in layouts}
    with cupy_routines() as routines, launched_entries() as entries:
        (y,) = call(placed)
    assert (entries, routines) == (["implicit_product"], [])
    assert_array_equal(simulated_gpu.get(y), run(call, simulated_gpu))


@pytest.mark.parametrize("rows", [0, 300, 1024, 1500])
@pytest.mark.parametrize("filters", [1, 3])
@pytest.mark.parametrize("lay", [contiguous, fortran, reversed_axes])
def test_a_linear_weights_gradient_is_cut_into_segments(lay, filters, rows, gpu):
    x = normal(rows, 4).astype(np.float32)
    weight = cupyops.Variable(gpu.xp.ones((filters, 4), np.float32))
    loss = cupyops.linear(lay(gpu, x), weight).sum()
    with launched_entries() as entries:
        loss.backward()
    assert entries == ["add_up"] * (rows >= 1024)
    assert_close(gpu.get(weight.grad), np.tile(x.sum(0, np.float64), (filters, 1)))


@both_ways
@both_formats
@pytest.mark.parametrize("kernel", [(1, 1), (3, 3)])
def test_a_packed_weight_takes_one_launch(kernel, build, memory_format, dtype, simulated_gpu):
    call = builders.with_epilogue(build((2, 8, 4, 3), 6, kernel), "silu").astype(dtype)
    weight = cupyops.PackedWeight(simulated_gpu.put(call.inputs["weight"]))
    with launched_entries() as entries:
        plain = run(call, simulated_gpu, memory_format)
    in_place = kernel == (1, 1) or (build is builders.conv and memory_format == "contiguous")
    assert entries == ["transpose"] * (not in_place) + ["implicit_product"]

    maps = {
        key: LAYOUTS[memory_format](simulated_gpu, a)
        for key, a in call.inputs.items()
        if a.ndim > 1
    }
    arrays = call.put(simulated_gpu) | maps | {"weight": weight}
    with cupyops.using_config("memory_format", memory_format):
        call(arrays)
        with cupy_routines() as routines, launched_entries() as entries, counting_traffic() as host:
            (y,) = call(arrays)
    assert (entries, routines, host) == (["implicit_product"], [], Traffic())
    assert_array_equal(simulated_gpu.get(y), plain)


def test_a_weight_first_used_in_a_capture_is_right_before_the_graph_runs(gpu):
    call = builders.conv((1, 4, 4, 3), 6, (2, 2), bias=False).astype(np.float32)
    x, w = channels_last(gpu, call.inputs["input"]), gpu.put(call.inputs["weight"])
    weights = [cupyops.PackedWeight(w) for _ in range(2)]
    turns = iter(weights)  # The first is for the warm-up.
    replay = capture_cupy(lambda: [cupyops.conv2d(x, next(turns, weights[1]))])
    assert_close(gpu.get(cupyops.conv2d(x, weights[1])), call.expected()[0])
    assert_close(gpu.get(replay()[0]), call.expected()[0])


@pytest.mark.parametrize(
    ("rows", "filters", "expected"),
    [
        (10**5, 64, implicit.LARGE),
        (10**5, 96, implicit.NARROW),
        (10**5, 3, implicit.NARROW),
        (12_000, 64, implicit.NARROW),
        (196, 256, implicit.SMALL),
    ],
)
def test_the_tile_suits_the_sizes(rows, filters, expected):
    assert implicit._choose_tile(rows, filters, 1) == expected


def test_the_self_check_reaches_every_tile():
    cases = [case for case in self_check.cases() if case.operator == "linear"]
    products = [x.shape for case in cases for x in (case.expected, case.arguments["input"])]
    assert {implicit._choose_tile(*shape, 1) for shape in products} == set(implicit.TILES)


def test_the_benchmark_can_time_columns_instead(gpu):
    call = builders.conv((1, 3, 5), 6, (2,)).astype(np.float32)
    with replanned(methods, IMPLICIT_DTYPES=()), launched_entries() as entries:
        call.run(gpu)
    assert "unfold" in entries
    assert "implicit_product" not in entries


@pytest.fixture
def unchecked_gpu(monkeypatch, simulated_gpu):
    fresh = functools.cache(implicit.has_sound_tensor_cores.__wrapped__)
    monkeypatch.setattr(implicit, "has_sound_tensor_cores", fresh)
    return simulated_gpu


def uses_tensor_cores(gpu):
    with launches() as found:
        check(builders.conv((1, 40, 5), 6, (2,)).astype(np.float16), gpu)
    return "constexpr int TENSOR_CORES = 1;" in found[-1].source


@pytest.mark.parametrize(("major", "expected"), [(7, False), (8, True), (12, True)])
def test_tensor_cores_are_used_from_sm_80_on(major, expected, unchecked_gpu, monkeypatch):
    runtime = unchecked_gpu.xp.cuda.runtime
    monkeypatch.setattr(runtime, "getDeviceProperties", lambda device: {"major": major})
    assert uses_tensor_cores(unchecked_gpu) == expected


def test_a_misread_manual_gives_one_warning_and_right_results(unchecked_gpu, launch, monkeypatch):
    source, right = launch._source, "{halves[0], halves[1]}"

    def misread(preamble, files):
        text = source(preamble, files)
        return text.replace(right, "{halves[1], halves[0]}") if "CORES = 1" in text else text

    monkeypatch.setattr(launch, "_source", misread)
    with pytest.warns(RuntimeWarning, match="tensor cores differs"):
        assert not uses_tensor_cores(unchecked_gpu)
    assert not uses_tensor_cores(unchecked_gpu)
