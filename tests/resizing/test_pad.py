"""The rules of padding and cropping."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.operators.calls import Call
from tests.operators.checks import assert_close, assert_matches_reference, gradients
from tests.operators.formats import ChannelsLast, is_dense_in
from tests.resizing.builders import PAD_MODES, pad

every_mode = pytest.mark.parametrize("mode", PAD_MODES)


def assert_values_and_gradient(call, device):
    """With whole numbers upstream, each element's gradient is exactly the sum over its copies."""
    (y,) = assert_matches_reference(call, device)
    x = call.inputs["input"]
    owners = call.having(input=np.arange(1.0, x.size + 1).reshape(x.shape), value=None).expected()[
        0
    ]
    gy = np.arange(y.size).reshape(y.shape) % 11
    sums = np.bincount(owners.astype(int).ravel(), gy.ravel(), x.size + 1)[1:]
    assert_array_equal(gradients(call, device, gy)[1]["input"], sums.reshape(x.shape))


@pytest.mark.parametrize(
    ("mode", "amounts", "expected"),
    [
        ("constant", (2, 1), [0, 0, 1, 2, 3, 0]),
        ("reflect", (5, 1), [2, 1, 2, 3, 2, 1, 2, 3, 2]),
        ("symmetric", (4, 1), [3, 3, 2, 1, 1, 2, 3, 3]),
        ("replicate", (2, 1), [1, 1, 1, 2, 3, 3]),
        ("circular", (4, 1), [3, 1, 2, 3, 1, 2, 3, 1]),
        ("reflect", (-1, 2), [2, 3, 2, 1]),  # A mirror still shows what is cropped,
        ("circular", (-1, 3), [2, 3, 2, 3, 2]),  # but only what is left wraps round.
        ("replicate", (-4, 3), [3, 3]),
        ("constant", (-4, 3), [0, 0]),
    ],
)
def test_each_mode(device, mode, amounts, expected):
    assert (
        Call.of("pad", input=[1, 2, 3], pad=amounts, mode=mode).run(device)[0].tolist() == expected
    )


@every_mode
@pytest.mark.parametrize("size", [1, 2, 4])
def test_amounts_that_crop_or_exceed_the_axis(device, mode, size):
    for amounts in itertools.product((-1, 0, 1, size, 2 * size + 1), repeat=2):
        if size + sum(min(amount, 0) for amount in amounts) > 0:
            assert_values_and_gradient(pad((2, size), amounts, mode), device)


@pytest.mark.parametrize("mode", ["constant", "symmetric"])
@pytest.mark.parametrize("ndim", range(8))
def test_any_number_of_axes_of_any_rank(device, mode, ndim):
    amounts, value = (1, 0, 0, 1, 2, -1, 0, 0, 1, 1, 0, 1, 1, 0), 7 if mode == "constant" else None
    for count in range(ndim + 1):
        call = pad((2,) * ndim, amounts[: 2 * count], mode, value=value)
        assert_values_and_gradient(call.having(input=np.array(call.inputs["input"])), device)


@pytest.mark.parametrize(
    "amounts", [(0, 0, 0, 0, 1, 2), (1, 0, 0, 0, 1, 2), (1, 0, 0, 1, 1, 2, 1, 0)]
)
def test_padding_the_channels_keeps_the_memory_format(device, amounts):
    call = ChannelsLast.like(pad((2, 3, 4, 5), amounts))
    assert_values_and_gradient(call, device)
    assert is_dense_in("channels_last", call(call.put(device))[0])


@pytest.mark.parametrize(
    ("shape", "amounts"),
    [((2, 0), (1, 2)), ((0, 3), (1, 0, 2, 0)), ((2, 3), (-1, -2)), ((0, 0, 2, 0), (1,) * 8)],
    ids=str,
)
def test_an_empty_input_or_result(device, shape, amounts):
    assert_values_and_gradient(pad(shape, amounts, value=4), device)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("bool", True),
        ("int8", -128),
        ("uint8", 255.0),
        ("int16", np.int64(-300)),
        ("uint64", 2**64 - 1),
        ("int64", 2**53 + 1),
        ("float16", 0.1),
        ("float32", -0.0),
        ("float32", 0.0),
        ("float32", np.nan),
        ("float64", -np.inf),
        ("complex64", 1 - 2j),
        ("complex128", np.complex64(3j)),
    ],
    ids=str,
)
def test_the_constant_and_the_elements_keep_their_bits(device, dtype, value):
    noise = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 256, 1024, np.uint8)
    x = noise.view(dtype)[:30].reshape(1, 3, 2, 5)
    expected = np.full((1, 3, 3, 77), value, dtype)
    expected[..., 1:, 70:75] = x
    call = Call("pad", {"input": x}, {"pad": (70, 2, 1, 0), "value": value})
    for each in call, ChannelsLast.like(call):
        (y,) = each.run(device)
        assert y.dtype == dtype
        assert y.tobytes() == expected.tobytes()


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", ["longdouble", "clongdouble", ">c16", ">i2"])
def test_dtypes_that_only_numpy_has(dtype):
    y = cupyops.pad(np.array([1, 2, 3], dtype), (2, 1), value=9)
    assert y.dtype == np.dtype(dtype).newbyteorder("=")
    assert_array_equal(y, [9, 9, 1, 2, 3, 9])


@pytest.mark.parametrize("mode", PAD_MODES[1:])
def test_the_gradient_of_very_many_copies_keeps_its_accuracy(device, mode):
    amount = 1000 if device.name == "cpu" else 120
    call = pad((2, 2), (amount,) * 4, mode).astype(np.float32)
    assert_close(gradients(call, device, 0.1)[1]["input"], np.full((2, 2), 0.1 * (amount + 1) ** 2))


@every_mode
def test_cropping_the_last_axes_while_an_earlier_one_grows(device, mode):
    call = pad((2, 3, 4, 5), (1, -3, -1, 0, 0, 0, 2, 1), mode)
    assert_values_and_gradient(call.having(value=4) if mode == "constant" else call, device)


@pytest.mark.cpu
def test_what_is_cropped_is_not_copied_first():
    x = np.broadcast_to(np.uint8(1), (2, *[2**15] * 3))
    y = cupyops.pad(x, (0, 2 - 2**15) * 3 + (1, 0), value=7)
    assert_array_equal(y, np.repeat([7, 1, 1], 8).reshape(3, 2, 2, 2))
