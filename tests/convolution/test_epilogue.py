"""`activation=` and `residual=` give the composition that they stand for, by every method."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.convolution.builders import conv, conv_transpose, with_epilogue
from tests.convolution.reference import ACTIVATIONS
from tests.operators.calls import Call
from tests.operators.checks import (
    FLOATS,
    assert_close,
    assert_derivative_is_right,
    assert_matches_reference,
)
from tests.operators.formats import FORMATS, ChannelsLast, Formatted
from tests.operators.real_data import with_data
from tests.operators.seeded import normal

SMALL = [
    conv((2, 4, 5, 6), 6, (2, 3), padding=1),
    conv_transpose((2, 4, 5), 6, (3,), stride=2),
    Call.of("linear", input=normal(2, 3, 5), weight=normal(4, 5), bias=normal(4)),
]
METHODS = {
    "runs": conv((2, 3, 20, 40), 5, (3, 3), padding=1),
    "joined images": conv((5, 6, 4, 4), 3, (2, 2)),
    "stencil": conv((2, 2, 16, 32), 2, (3, 3), padding=1, groups=2),
    "filterwise": conv((2, 35, 9, 11), 37, (3, 3), stride=2),
    "few channels": conv((2, 3, 19, 21), 35, (5, 5), stride=2),
    "depthwise": conv((2, 19, 9, 11), 19, (3, 3), stride=2, groups=19),
    "narrow groups": conv((2, 20, 7, 6), 20, (3, 3), groups=5),
    "channel blocks": conv((2, 300, 3, 5), 21, (1, 1)),
    "winograd": conv((2, 48, 13, 18), 48, (3, 3), padding=1),
    "winograd, ragged": conv((2, 35, 3, 13, 18), 37, (2, 3, 3), padding=1),
    "winograd, filled": with_data(conv((2, 32, 21, 22), 32, (3, 3), padding=1), "sparse"),
    "winograd, recomputed": with_data(conv((2, 32, 21, 22), 32, (3, 3)), "non-negative"),
    "phases": conv_transpose((2, 6, 7, 9), 18, (1, 3), stride=2, output_padding=(1, 0)),
    "scattering": conv_transpose((2, 4, 2, 2), 4, (9, 9), stride=9),
}


@pytest.mark.parametrize(
    "activation", [*ACTIVATIONS, ("leaky_relu", 0.3), ("leaky_relu", -2)], ids=str
)
@pytest.mark.parametrize("call", SMALL, ids=str)
def test_values_and_derivatives(device, call, activation):
    call = with_epilogue(call, activation)
    for dtype in FLOATS:
        assert_matches_reference(call.astype(dtype), device)
    for order in (1, 2):
        assert_derivative_is_right(call, device, order)


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize("kind", [Formatted, ChannelsLast])
@pytest.mark.parametrize("name", METHODS)
def test_every_method_in_every_layout(cpu, name, kind, memory_format):
    for activation, residual in (
        ("relu6", True),
        ("silu", True),
        ("leaky_relu", False),
        (None, True),
    ):
        call = kind.like(with_epilogue(METHODS[name], activation, residual), memory_format)
        for dtype in ("float32", "float64"):
            assert_matches_reference(call.astype(dtype), cpu)


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize("activation", [*ACTIVATIONS, ("leaky_relu", 0.0)], ids=str)
def test_extreme_values_fare_as_in_the_function_itself(device, activation, memory_format):
    values = [np.nan, np.inf, -np.inf, 0, 6, -3, 1e-30, -1e-30, 1e30, -1e30, -20, 20]
    residual = device.put(np.tile(np.float32(values), (1, 16, 1)))
    x, weight = device.put(np.zeros((1, 16, 12), "f4")), device.put(np.ones((16, 16, 1), "f4"))
    name, *slope = [activation] if isinstance(activation, str) else activation
    with cupyops.using_config("memory_format", memory_format):
        y = cupyops.conv1d(x, weight, activation=activation, residual=residual)
    assert_array_equal(device.get(y), device.get(getattr(cupyops, name)(residual, *slope)))


def test_float16_is_rounded_once(device):
    x, weight = np.full((1, 2, 3), 60000, "f2"), np.ones((1, 2, 1), "f2")
    arrays = map(device.put, (x, weight, np.float16([-30000]), np.full((1, 1, 3), -60000, "f2")))
    *operands, residual = arrays
    assert (device.get(cupyops.conv1d(*operands, residual=residual)) == 30000).all()


def test_float16_is_rounded_once_in_a_graph_too(device):
    x, weight = (device.put(np.float16([[[value]]])) for value in (-300, 300))
    y = cupyops.conv1d(cupyops.Variable(x), weight, activation=("leaky_relu", -0.01))
    assert_array_equal(device.get(y), np.float16([[[900]]]), strict=True)


def test_one_item_takes_a_residual_without_a_batch_axis(device):
    call = with_epilogue(conv((1, 4, 5, 6), 6, (2, 3)), "relu")
    item = call.having(**{key: call.inputs[key][0] for key in ("input", "residual")})
    assert_close(item.run(device)[0], call.expected()[0][0])


def test_a_rectifier_keeps_no_array_but_its_result():
    x = cupyops.Variable(normal(1, 2, 5))
    y = cupyops.conv1d(x, normal(3, 2, 2), activation="relu")
    assert y.creator.inputs[0].creator is None


@pytest.mark.parametrize("call", SMALL, ids=str)
@pytest.mark.parametrize(
    ("activation", "error"),
    [
        ("ReLU", ValueError),
        ("elu", ValueError),
        (("relu", 1), ValueError),
        (("leaky_relu",), ValueError),
        (("leaky_relu", float("nan")), ValueError),
        (("leaky_relu", "0.1"), TypeError),
        (cupyops.relu, TypeError),
        (True, TypeError),
    ],
)
def test_a_bad_activation(cpu, call, activation, error):
    with pytest.raises(error, match=f"{call.name}: expected .*activation"):
        call.having(activation=activation).run(cpu)


@pytest.mark.parametrize("call", SMALL, ids=str)
def test_a_residual_is_not_broadcast_or_converted(cpu, call):
    call = with_epilogue(call, None)
    residual = call.inputs["residual"]
    with pytest.raises(ValueError, match="expected residual to have the result's shape"):
        call.having(residual=residual[:1]).run(cpu)
    with pytest.raises(TypeError, match="expected residual to have the dtype of input"):
        call.having(residual=residual.astype("float32")).run(cpu)
