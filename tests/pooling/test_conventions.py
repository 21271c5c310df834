"""The conventions of pooling and unpooling, with the right values written out."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

import cupyops
from tests.boxes.builders import roi
from tests.operators.calls import Call, stems_in
from tests.operators.catalogue import select
from tests.operators.checks import assert_close, assert_matches_reference, assert_same, gradients
from tests.pooling import builders


def maxima(name, input, **options):
    return Call.of(name, input=input, return_indices=True, **options)


def assert_selects(call, device, values, indices):
    """The search with indices and the one without are separate kernels: check both."""
    y, found = call.run(device)
    assert_array_equal(y, values)
    assert_array_equal(found, indices)
    assert_array_equal(call.having(return_indices=False).run(device)[0], values)


def test_the_first_maximum_wins_and_alone_gets_the_gradient(device, dtype):
    call = maxima("max_pool2d", np.ones((2, 2)), kernel_size=2).astype(dtype)
    assert_selects(call, device, [[1]], [[0]])
    assert_array_equal(gradients(call, device)[1]["input"].ravel(), [1, 0, 0, 0])


@pytest.mark.parametrize("shape", [(4,), (2, 2), (2, 1, 2)], ids=str)
@pytest.mark.parametrize("adaptive", [False, True])
def test_nan_wins_in_any_order(device, dtype, shape, adaptive):
    windows = np.array(list(itertools.permutations([nan, 1, 5, 2])))
    name = f"{'adaptive_' * adaptive}max_pool{len(shape)}d"
    size = {"output_size": 1} if adaptive else {"kernel_size": shape}
    call = maxima(name, windows.reshape(-1, *shape), **size).astype(dtype)
    where = np.isnan(windows).argmax(1).reshape(-1, *[1] * len(shape))
    assert_selects(call, device, np.full(where.shape, nan), where)


def test_the_last_nan_gives_the_index(device, dtype):
    call = maxima("max_pool2d", [[1, nan, nan], [nan, inf, 2]], kernel_size=(2, 3)).astype(dtype)
    assert_selects(call, device, [[nan]], [[3]])
    assert_array_equal(gradients(call, device)[1]["input"], [[0, 0, 0], [1, 0, 0]])


def test_padding_never_wins(device, dtype):
    call = maxima("max_pool2d", np.full((3, 3), -inf), kernel_size=2, stride=2, padding=1)
    assert_selects(call.astype(dtype), device, np.full((2, 2), -inf), [[0, 1], [3, 4]])


@pytest.mark.parametrize(("dtype", "lowest"), [("int8", -128), ("uint16", 0), ("bool", False)])
def test_padding_never_beats_the_lowest_integer(device, dtype, lowest):
    call = maxima("max_pool1d", [lowest] * 3, kernel_size=2, padding=1).astype(dtype)
    assert_selects(call, device, [lowest] * 2, [0, 1])


@pytest.mark.parametrize(
    ("dtype", "lowest"),
    [("float16", -inf), ("float32", -inf), ("int8", -128), ("int64", -(2**63)), ("uint8", 0)],
)
def test_a_window_that_touches_no_input(device, dtype, lowest):
    window = {"kernel_size": (2, 1), "stride": 1, "padding": (1, 0), "dilation": (2, 1)}
    call = maxima("max_pool2d", np.ones((1, 3, 1, 3)), **window).astype(dtype)
    assert_selects(call, device, np.full((1, 3, 1, 3), lowest), np.full((1, 3, 1, 3), -1))
    if call.dtype.kind == "f":
        assert not gradients(call, device)[1]["input"].any()


def test_padding_may_exceed_half_the_kernel(device):
    window = {"kernel_size": 3, "stride": 1, "dilation": 2, "return_indices": True}
    call = builders.pool("max_pool2d", (8, 8), padding=2, **window)
    assert assert_matches_reference(call, device)[0].shape == (8, 8)
    assert assert_matches_reference(call.having(padding=4), device)[0].shape == (12, 12)


def test_indices_are_flat_within_a_plane(device):
    call = maxima("max_pool2d", np.arange(48).reshape(2, 3, 2, 4), kernel_size=2)
    assert_array_equal(call.run(device)[1], np.broadcast_to([5, 7], (2, 3, 1, 2)))


@pytest.mark.parametrize("name", ["max_pool1d", "avg_pool1d"])
@pytest.mark.parametrize(
    ("length", "kernel", "stride", "padding", "outputs"),
    [(5, 2, 2, 1, 3), (5, 2, 2, 0, 3), (6, 1, 3, 0, 2), (2, 3, 2, 0, 1), (2, 9, 1, 0, 1)],
)
def test_ceil_mode(device, name, length, kernel, stride, padding, outputs):
    window = {"kernel_size": kernel, "stride": stride, "padding": padding}
    call = builders.pool(name, (length,), ceil_mode=True, **window)
    assert assert_matches_reference(call, device)[0].shape == (outputs,)


def test_unpooling_overlapping_maxima_counts_each_once(device, dtype):
    x = cupyops.Variable(device.put(np.array([1, 9, 2, 3], dtype)))
    y, indices = cupyops.max_pool1d(x, 2, 1, return_indices=True)
    cupyops.max_unpool1d(y, indices, 2, 1).sum().backward()
    assert_array_equal(device.get(x.grad), [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("indices", "values", "gradient"),
    [([1, 1, 3], [0, 20, 0, 30], [0, 2, 4]), ([2, -1, 0], [30, 0, 10, 0], [3, 0, 1])],
    ids=["the last wins", "-1 is skipped"],
)
def test_unpooling(device, dtype, indices, values, gradient):
    call = Call.of("max_unpool1d", input=[10, 20, 30], indices=indices, kernel_size=2, stride=1)
    y, grads = gradients(call.astype(dtype), device, upstream=[1, 2, 3, 4])
    assert_array_equal(y, values)
    assert_array_equal(grads["input"], gradient)


@pytest.mark.parametrize("size", [4, 5, 100])
def test_unpooling_takes_any_size_that_holds_the_indices(device, size):
    call = Call.of("max_unpool1d", input=[[1, 2, 3]], indices=[[0, 3, 2]], kernel_size=5)
    assert assert_matches_reference(call.having(output_size=size), device)[0].shape == (1, size)


@pytest.mark.parametrize("bad", [4, -2, 2**31, 2**32 + 1, -(2**32) + 1, 2**63 - 1, -(2**63)])
def test_a_bad_index_raises_or_is_skipped(device, bad):
    indices = [[0, bad], [1, 3]]
    call = Call.of("max_unpool1d", input=[[1, 2], [3, 4]], indices=indices, kernel_size=2)
    with pytest.raises(ValueError, match=rf"max_unpool1d: .*indices.*{bad}"):
        call.run(device)
    with cupyops.using_config("check_values", False):
        y, grads = gradients(call, device)
    assert_array_equal(y, [[1, 0, 0, 0], [0, 3, 0, 4]])
    assert_array_equal(grads["input"], [[1, 0], [1, 1]])


@pytest.mark.parametrize(
    ("options", "means"),
    [
        ({}, [9 / 3, 27 / 3, 12 / 2]),
        ({"count_include_pad": False}, [9 / 2, 27 / 3, 12 / 1]),
        ({"divisor_override": 4}, [9 / 4, 27 / 4, 12 / 4]),
        ({"divisor_override": -1}, [-9, -27, -12]),
    ],
    ids=str,
)
def test_what_an_average_divides_by(device, dtype, options, means):
    window = {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}
    call = Call.of("avg_pool1d", input=[3, 6, 9, 12], **window, **options)
    assert_close(call.astype(dtype).run(device)[0], means)


def test_average_of_a_volume_smaller_than_its_window(device, dtype):
    call = Call.of("avg_pool3d", input=np.full((2, 2, 2), 27), kernel_size=3, padding=1)
    assert_close(call.astype(dtype).run(device)[0], [[[8]]])


def test_adaptive_bins_overlap_and_repeat(device):
    x = [1, 2, 4, 8, 16]
    (means,) = Call.of("adaptive_avg_pool1d", input=x, output_size=3).run(device)
    assert_close(means, [3 / 2, 14 / 3, 24 / 2])
    assert_selects(
        maxima("adaptive_max_pool1d", x[:2], output_size=3), device, [1, 2, 2], [0, 1, 1]
    )


@pytest.mark.parametrize(
    "call",
    [
        *(builders.pool("adaptive_max_pool2d", (40, n, 9), output_size=1) for n in (1, 5, 30)),
        builders.pool("adaptive_max_pool2d", (3, 4, 150), output_size=(2, 3)),
        builders.pool("adaptive_max_pool3d", (2, 5, 9, 40), output_size=(2, 4, 7)),
        builders.pool("max_pool1d", (9, 700), kernel_size=70),
        builders.pool("max_pool1d", (20, 90), kernel_size=6, stride=5),
        builders.pool("max_pool2d", (2, 21, 40), kernel_size=2),
        builders.pool("max_pool2d", (2, 21, 40), kernel_size=3, stride=1, padding=1),
        builders.pool("max_pool3d", (2, 6, 9, 40), kernel_size=3, stride=2, padding=1),
        roi("roi_pool", (2, 21, 20, 40), 6, output_size=2),
    ],
    ids=repr,
)
def test_the_first_zero_wins_whatever_its_sign(device, dtype, call):
    x = call.inputs["input"]
    call = call.having(input=np.where(abs(x) < 0.7, 0 * x, -1.0)).astype(dtype)
    expected = np.signbit(call.expected()[0])
    assert expected.any()
    assert not expected.all()
    arrays = call.put(device)
    for operand in (arrays["input"], cupyops.Variable(arrays["input"])):
        (y,) = call(arrays | {"input": operand})
        assert_array_equal(np.signbit(device.get(y)), expected)


@pytest.mark.parametrize("leading", [(), (3,), (2, 1, 3), (2, 0)], ids=str)
@pytest.mark.parametrize("call", select(*stems_in("pooling")), ids=str)
def test_pooling_takes_any_leading_axes(device, call, leading):
    arrays = {key: np.resize(a, (*leading, *a.shape[2:])) for key, a in call.arrays.items()}
    call = call.having(**arrays)
    assert_matches_reference(call, device)
    assert gradients(call, device)[1]["input"].shape == arrays["input"].shape


@pytest.mark.parametrize("name", ["adaptive_max_pool3d", "adaptive_avg_pool3d"])
def test_none_keeps_an_adaptive_axis(device, name):
    call = builders.pool(name, (2, 3, 4, 5), output_size=(None, 3, None))
    assert assert_matches_reference(call, device)[0].shape == (2, 3, 3, 5)


def test_unpooling_takes_the_full_shape(device):
    call = builders.unpool(2, (2, 3, 2, 2), kernel_size=2, output_size=(5, 4))
    assert_same(call.having(output_size=(2, 3, 5, 4)), call, device)
