"""What the tests of each GPU convolution method share."""

import numpy as np

import cupyops
from tests.convolution import reference as references
from tests.cuda.rehearsal import assert_agree
from tests.cuda.spying import launched_entries
from tests.devices import Device
from tests.operators.checks import assert_close, gradients
from tests.operators.layouts import channels_last, contiguous
from tests.operators.seeded import normal


def check(call, gpu):
    """Hold a convolution and both its transposes to the references, and name the kernels run."""
    x, w = (call.inputs[key].astype(float) for key in ("input", "weight"))
    (expected,) = call.expected()
    gy = normal(*expected.shape).astype(call.dtype)
    with launched_entries() as entries:
        y, grads = gradients(call, gpu, gy)
    assert y.dtype == grads["input"].dtype == grads["weight"].dtype == call.dtype
    assert_close(y, expected)
    gw = references.conv_weight_grad(x, gy.astype(float), w.shape[2:], **call.options)
    assert_close(grads["weight"], gw, floor=1, what="weight gradient")
    # The adjoint identity checks the input's gradient through the forward reference.
    gx, probe = grads["input"], normal(*x.shape, seed=1)
    adjoint = np.vdot(references.conv(probe, w, **call.options), gy)
    actual = np.vdot(gx, probe).astype(gx.dtype)
    assert_close(actual, adjoint, floor=np.linalg.norm(gx.astype(float)), what="input gradient")
    return [entry for entry in entries if entry != "add_up"]  # which every method may use


def channels_last_outcome(call, gpu):
    """Give the result and the gradients, with every feature map channels-last."""
    arrays = {
        key: cupyops.Variable((contiguous if key == "weight" else channels_last)(gpu, array))
        for key, array in call.inputs.items()
    }
    with cupyops.using_config("memory_format", "channels_last"):
        (y,) = call(arrays)
    gy = channels_last(gpu, normal(*y.shape).astype(y.dtype))
    results = [y, *cupyops.grad([y], list(arrays.values()), [gy])]
    return dict(zip(["result", *arrays], map(gpu.get, results), strict=True))


def assert_channels_last_agrees(call, gpu):
    y, grads = gradients(call, Device.named("cpu"), normal(*call.expected()[0].shape))
    with launched_entries() as entries:
        assert_agree(channels_last_outcome(call, gpu), {"result": y, **grads})
    return entries
