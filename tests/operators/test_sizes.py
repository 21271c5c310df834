"""The forms that sizes and padding may take."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.convolution.builders import conv
from tests.deformable.builders import deform_conv
from tests.operators.calls import Call
from tests.operators.catalogue import SPATIAL, sizes_of, taking
from tests.operators.checks import assert_matches_reference, assert_same
from tests.pooling.builders import pool


@pytest.mark.parametrize("call", SPATIAL, ids=str)
def test_lists_and_numpy_integers(device, call):
    sizes = {key: np.array(call.options[key]) for key in sizes_of(call) if key in call.options}
    for convert in (np.ndarray.tolist, np.uint8, np.int64):
        assert_same(call.having(**{key: convert(a) for key, a in sizes.items()}), call, device)


@pytest.mark.parametrize("two", [2, (2,), [2], np.int8(2), (np.uint64(2), 2)], ids=repr)
def test_one_value_serves_every_axis(device, two):
    call = pool("max_pool2d", (7, 9))
    keys = ("kernel_size", "stride", "padding", "dilation")
    given, full = (call.having(**dict.fromkeys(keys, value)) for value in (two, (2, 2)))
    assert_same(given, full, device)


def test_narrow_numpy_integers_do_not_overflow(device):
    call = pool("max_pool1d", (300,), kernel_size=100, dilation=3, padding=100)
    narrow = call.having(**{key: np.int8(value) for key, value in call.options.items()})
    assert_same(narrow, call, device)


@pytest.mark.parametrize("default", [None, (), []], ids=repr)
@pytest.mark.parametrize(
    "call",
    [call for call in taking("stride") if call.parameters["stride"].default is None],
    ids=str,
)
def test_the_stride_defaults_to_the_kernel_size(device, call, default):
    assert_same(
        call.having(stride=default), call.having(stride=call.options["kernel_size"]), device
    )


def test_flat_padding_is_per_axis_and_pairs_are_nested(device):
    call = conv((1, 1, 4, 4), 1, (1, 1))
    assert call.having(padding=(1, 2)).run(device)[0].shape == (1, 1, 6, 8)
    assert call.having(padding=((1, 2),)).run(device)[0].shape == (1, 1, 7, 7)
    assert_same(call.having(padding=((1, 2), 3)), call.having(padding=((1, 2), (3, 3))), device)


def test_same_padding_puts_the_odd_cell_at_the_end(device):
    call = Call.of("conv1d", input=[[1, 2, 3]], weight=[[[10, 1]]], padding="same")
    assert_array_equal(call.run(device)[0], [[12, 23, 30]])


@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize("stride", [1, 2, 3])
def test_named_padding(device, padding, stride):
    shape, window = (1, 2, 7, 8), {"padding": padding, "stride": stride}
    for call in (
        pool("max_pool2d", shape, kernel_size=(2, 3), dilation=2, **window),
        pool("avg_pool2d", shape, kernel_size=(4, 1), **window),
        conv(shape, 3, (4, 2), dilation=(1, 3), **window),
        deform_conv(shape, 3, (2, 3), **window),
    ):
        (y,) = assert_matches_reference(call, device)
        assert padding == "valid" or y.shape[2:] == (np.ceil(7 / stride), np.ceil(8 / stride))


@pytest.mark.parametrize(
    ("call", "padding", "message"),
    [
        (
            conv((1, 1, 4, 4), 1, (1, 1)),
            "reflect",
            "'valid' or 'same', got 'reflect'; .*padding_mode",
        ),
        (conv((1, 1, 4, 4), 1, (1, 1)), "SAME", "'valid' or 'same', got 'SAME'$"),
        (pool("max_pool2d", (4, 4), kernel_size=2), "reflect", "or 'same', .* call pad first"),
        (pool("max_pool2d", (4, 4), kernel_size=2, ceil_mode=True), "same", "ceil_mode do not"),
    ],
)
def test_an_unknown_padding_is_told_what_would_do(cpu, call, padding, message):
    with pytest.raises(ValueError, match=message):
        call.having(padding=padding).run(cpu)
