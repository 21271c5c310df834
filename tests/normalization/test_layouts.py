"""Each memory format, in and out, is read and written in place."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from cupyops.core.layouts import is_channels_last
from tests.cpu.edges import around
from tests.normalization.builders import batch_norm, each_kind, group_norm, layer_norm
from tests.operators.checks import assert_close
from tests.operators.layouts import channels_last, contiguous
from tests.operators.seeded import normal

FORMATS = ("contiguous", "channels_last")


def per_plane(device, array):
    """Like the gradient of a global average."""
    return device.xp.broadcast_to(device.put(array[:, :, :1, :1]), array.shape)


def scalar(device, array):
    """Like the gradient of a sum."""
    return device.xp.broadcast_to(device.put(array[:1, :1, :1, :1]), array.shape)


def sliced(device, array):
    """Like the gradient of a concatenation."""
    return channels_last(device, np.concatenate([array, array], 1))[:, array.shape[1] :]


def step(call, device, x, gy, memory_format="contiguous", order=1):
    """Give the result, and then each order's gradients."""
    inputs = {key: cupyops.Variable(device.put(array)) for key, array in call.inputs.items()}
    inputs["input"] = cupyops.Variable(x)
    with cupyops.using_config("memory_format", memory_format):
        (y,) = call(call.put(device) | inputs)
    found = [y, *cupyops.grad([y], list(inputs.values()), [gy], enable_double_backprop=True)]
    if order == 2:
        found += cupyops.grad([found[1]], list(inputs.values()), [x * x])
    return [value.array for value in found if value is not None]


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def assert_all_layouts_agree(call, device, upstreams, order=1):
    x = call.inputs["input"]
    gy, cpu = normal(*x.shape, seed=3).astype(x.dtype), type(device).named("cpu")
    follows_format = call.options.get("normalized_shape", x.shape[1:]) == x.shape[1:]
    for upstream in upstreams:
        same = np.array(upstream(cpu, gy), np.float64, order="C")
        expected = step(call.astype(np.float64), cpu, x.astype(np.float64), same, order=order)
        for lay, memory_format in itertools.product((contiguous, channels_last), FORMATS):
            found = step(call, device, lay(device, x), upstream(device, gy), memory_format, order)
            for actual, wanted in zip(found, expected, strict=True):
                # A broadcast upstream gradient cancels, so measure against its terms.
                floor = np.linalg.norm(same) if upstream in (per_plane, scalar) else 0
                assert_close(device.get(actual), wanted, floor)
                if actual.ndim == x.ndim and follows_format:
                    dense = actual.flags.c_contiguous
                    assert dense if memory_format == "contiguous" else is_channels_last(actual)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("call", each_kind((2, 18, 3, 7), groups=2), ids=str)
def test_input_upstream_and_result_in_any_format(device, call, dtype):
    upstreams = contiguous, channels_last, per_plane, scalar, sliced
    assert_all_layouts_agree(call.astype(dtype), device, upstreams)


def at_tile_edges():
    for n in around(8, 16, 64):
        yield group_norm((2, n, 3, 7), n if n % 2 else 2)
    for n in around(512, 2048):
        yield batch_norm((2, 17, 1, n))
    for n in around(1024):
        yield group_norm((8, n, 2, 9), 1)
    yield batch_norm((70, 18, 3, 3))
    yield group_norm((2, 3, 40, 60), 1)
    yield group_norm((2, 150, 5, 5), 15)
    for n in around(32, 256):
        yield layer_norm((3, n, 1, 130 if n < 100 else 9), 2)
    yield layer_norm((2, 33, 3, 700), 2)


@pytest.mark.parametrize("call", list(at_tile_edges()), ids=repr)
def test_the_cpus_tiles_in_any_format(cpu, call, dtype):
    assert_all_layouts_agree(call.astype(dtype), cpu, (contiguous, channels_last))


@pytest.mark.parametrize("call", each_kind((2, 18, 3, 7), groups=2), ids=str)
def test_second_derivatives_in_any_format(device, call):
    assert_all_layouts_agree(call, device, [channels_last], order=2)


@pytest.mark.parametrize(("axes", "formatted"), [(1, False), (2, False), (3, True), (4, False)])
def test_layer_norm_follows_the_format_when_it_spans_whole_images(device, axes, formatted):
    call = layer_norm((2, 3, 4, 5), axes)
    with cupyops.using_config("memory_format", "channels_last"):
        (y,) = call(call.put(device))
    assert is_channels_last(y) if formatted else y.flags.c_contiguous
    assert_close(device.get(y), call.expected()[0])


def test_layer_norm_leaves_tokens_c_ordered(device):
    call = layer_norm((2, 7, 6))
    x = device.put(call.inputs["input"])
    assert all(array.flags.c_contiguous for array in step(call, device, x, x, "channels_last"))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("axes", [2, 3], ids=["planes", "images"])
def test_layer_norm_in_any_format(device, axes, dtype):
    upstreams = contiguous, channels_last, per_plane, scalar, sliced
    assert_all_layouts_agree(layer_norm((4, 9, 3, 7), axes).astype(dtype), device, upstreams)


@pytest.mark.parametrize(
    "call",
    [
        layer_norm((4, 5, 7), 2).labelled("signals"),
        layer_norm((4, 3, 3, 3, 3), 4).labelled("cubes"),
        layer_norm((1, 5, 3, 7), 3).labelled("one image"),
        layer_norm((4, 5, 3, 7), 3, weight=False).labelled("bias"),
        layer_norm((4, 5, 3, 7), 3, bias=False).labelled("weight"),
        layer_norm((1, 5, 3, 7), 3, weight=False, bias=False).labelled("plain"),
        layer_norm((4, 18, 3, 7), 2).labelled("planes"),
        layer_norm((3, 18, 7)).labelled("transposed tokens"),
    ],
    ids=str,
)
def test_second_derivatives_of_layer_norm_in_any_format(device, call):
    assert_all_layouts_agree(call, device, [channels_last], order=2)


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize(
    "call",
    [
        *each_kind((3, 40, 30, 31), groups=4)[:4],
        layer_norm((3, 40, 30, 31), 2).labelled("planes"),
        layer_norm((3, 40, 30, 31), 3).labelled("images"),
    ],
    ids=str,
)
def test_thread_count_changes_no_bit_of_channels_last(cpu, call, memory_format, set_threads):
    call = call.astype("float32")
    x, gy = (channels_last(cpu, a) for a in (call.inputs["input"], call.inputs["input"] ** 2))
    set_threads(1)
    expected = step(call, cpu, x, gy, memory_format, order=2)
    for count in (2, 3, 8):
        set_threads(count)
        found = step(call, cpu, x, gy, memory_format, order=2)
        for actual, wanted in zip(found, expected, strict=True):
            assert_array_equal(actual, wanted)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize("lay", [contiguous, channels_last])
def test_the_cpu_copies_no_whole_array(cpu, lay, memory_format, dtype, set_threads):
    set_threads(1)
    call = group_norm((1, 32, 1, 1), 4).astype(dtype)
    x = lay(cpu, np.ones((2, 32, 200, 200), dtype))
    peak = peak_of(lambda: step(call, cpu, x, scalar(cpu, x), memory_format))
    assert peak < 2.5 * x.nbytes  # the result and the input's gradient


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("memory_format", FORMATS)
def test_layer_norm_copies_no_images_that_have_its_format(cpu, memory_format, dtype, set_threads):
    set_threads(1)
    call = layer_norm((1, 16, 32, 32), 3).astype(dtype)
    lay = contiguous if memory_format == "contiguous" else channels_last
    x = lay(cpu, np.ones((256, 16, 32, 32), dtype))
    with cupyops.using_config("memory_format", memory_format):
        assert peak_of(lambda: call(call.put(cpu) | {"input": x})) < 1.5 * x.nbytes
    assert peak_of(lambda: step(call, cpu, x, x, memory_format)) < 2.5 * x.nbytes


@pytest.mark.parametrize("memory_format", FORMATS)
def test_layer_norm_copies_no_channels_last_planes(cpu, memory_format, set_threads):
    set_threads(1)
    call = layer_norm((1, 1, 32, 32), 2).astype("float32")
    x = channels_last(cpu, np.ones((32, 64, 32, 32), "float32"))
    assert peak_of(lambda: step(call, cpu, x, x, memory_format)) < 2.5 * x.nbytes


@pytest.mark.cuda
@pytest.mark.parametrize("axes", [2, 3], ids=["planes", "images"])
def test_layer_norm_copies_no_channels_last_array_on_the_gpu(gpu, axes, monkeypatch):
    from cupyops.cuda.normalization import views

    for name in ("load", "stage"):
        monkeypatch.setattr(views, name, lambda array: pytest.fail(f"copied {array.shape}"))
    call = layer_norm((4, 5, 3, 7), axes)
    x = channels_last(gpu, call.inputs["input"])
    y, *_ = step(call, gpu, x, x, "channels_last")
    assert_close(gpu.get(y), call.expected()[0])
