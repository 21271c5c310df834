"""Results and gradients have the memory order that their forward pass's `memory_format` asks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.devices import Device
from tests.operators.catalogue import CATALOGUE, SELECTING, each_operator
from tests.operators.checks import Operands, assert_close, derivative
from tests.operators.formats import FORMATS, Formatted, is_dense_in
from tests.operators.layouts import channels_last

# These have no channels on the second axis, or keep the order of their inputs.
UNFORMATTED = (
    "linear",
    "layer_norm",
    "box_iou",
    "nms",
    "batched_nms",
    "ms_deform_attn",
    "affine_grid",
)
NOT_FEATURE_MAPS = {"weight", "grid"}


class ChannelsLastDevice(Device):
    def put(self, array):
        return channels_last(Device(self.name, self.xp), array)


def derivatives(call, device):
    """Return the results, and the first and second gradients, by order and name."""
    results = call(call.put(device))
    found = {(0, number): result for number, result in enumerate(results)}
    for order in (1, 2) if call.inputs else ():
        grads = derivative(call, call.put(device), Operands(device, call.inputs), order)
        found |= {(order, key): grad.array for key, grad in grads.items()}
    return found


@pytest.mark.parametrize("call", CATALOGUE, ids=str)
def test_each_format_from_each_layout(device, call):
    call, relaid = call.astype(np.float32), ChannelsLastDevice(device.name, device.xp)
    follows_format = call.family != "elementwise" and call.stem not in UNFORMATTED
    expected = {key: device.get(array) for key, array in derivatives(call, device).items()}
    for memory_format, other in FORMATS, FORMATS[::-1]:
        for layout in device, relaid:
            with cupyops.using_config("memory_format", other):  # for the backward passes to ignore
                found = derivatives(Formatted.like(call, memory_format), layout)
            assert found.keys() == expected.keys()
            for (order, name), array in found.items():
                what = f"{name} of order {order}, from {type(layout).__name__} to {memory_format}"
                if follows_format and name not in NOT_FEATURE_MAPS:
                    assert is_dense_in(memory_format, array), what
                actual, wanted = device.get(array), expected[order, name]
                if wanted.dtype.kind != "f" or (order == 0 and call.stem in SELECTING):
                    assert_array_equal(actual, wanted, err_msg=what, strict=True)
                else:
                    assert actual.dtype == wanted.dtype, what
                    assert_close(actual, wanted, floor=1 if order else 0, what=what)


@pytest.mark.parametrize(
    "call",
    [c for c in CATALOGUE if NOT_FEATURE_MAPS & c.inputs.keys() and c.stem not in UNFORMATTED],
    ids=str,
)
def test_the_gradient_of_a_weight_or_a_grid_is_no_feature_map(device, call):
    call = Formatted.like(call.astype(np.float32))
    grads = derivative(call, call.put(device), Operands(device, call.inputs), 1)
    for key in NOT_FEATURE_MAPS & grads.keys():
        assert is_dense_in("contiguous", grads[key].array)


@pytest.mark.parametrize("leading", [np.s_[0], np.s_[None]], ids=["unbatched", "three axes"])
@pytest.mark.parametrize(
    "call", each_operator([c for c in CATALOGUE if c.family == "pooling"]), ids=str
)
def test_pooling_with_other_leading_axes_stays_c_ordered(device, call, leading):
    call = call.astype(np.float32)
    call = Formatted.like(call.having(**{key: a[leading] for key, a in call.arrays.items()}))
    for key, array in derivatives(call, device).items():
        assert is_dense_in("contiguous", array), key
