"""What a Variable accepts, shows and keeps."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cupyops import Variable
from tests.devices import Device


def test_attributes(device):
    array = device.put(np.ones((2, 3), "float32"))
    x = Variable(array, name="x")
    assert x.array is x.data is array
    assert (x.shape, x.ndim, x.size, x.dtype, len(x)) == ((2, 3), 2, 6, "float32", 2)
    assert x.grad is x.grad_var is x.creator is None
    assert repr(x).endswith("name='x')")


def test_an_update_in_place(device):
    x = Variable(device.put([1.0, 2.0]))
    (x * x).sum().backward()
    x.array -= 0.25 * x.grad
    x.cleargrad()
    assert x.grad is None
    assert_array_equal(device.get(x), [0.5, 1])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([1.0], "got list"),
        (1.0, "got float"),
        (None, "got None"),
        (np.ma.ones(2), "masked array"),
        (np.ones(2, complex), "got complex128"),
        (Variable(np.ones(2)), "got cupyops.Variable"),
    ],
)
def test_only_real_arrays_are_taken(value, message):
    with pytest.raises(TypeError, match=f"Variable: expected array .*{message}"):
        Variable(value)


@pytest.mark.parametrize("attribute", ["array", "grad"])
def test_a_replacement_must_match(attribute):
    x = Variable(np.ones(2))
    with pytest.raises(ValueError, match=rf"{attribute} to have shape \(2,\), got \(3,\)"):
        setattr(x, attribute, np.ones(3))
    with pytest.raises(TypeError, match=f"{attribute} to have dtype float64, got float32"):
        setattr(x, attribute, np.ones(2, "float32"))


def test_numpy_cannot_drop_the_graph_silently():
    with pytest.raises(TypeError, match=r"use \.array"):
        np.asarray(Variable(np.ones(2)))


@pytest.mark.cuda
@pytest.mark.parametrize(
    "mix",
    [
        lambda x, host: x + host,
        lambda x, host: host * x,
        lambda x, host: x @ host,
        lambda x, host: x[host.astype(int)],
        lambda x, host: setattr(x, "grad", host),
    ],
)
def test_devices_do_not_mix(mix):
    x = Variable(Device.named("cuda").put(np.ones(2)))
    with pytest.raises(TypeError, match="same device"):
        mix(x, np.ones(2))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_no_graph(device, duplicate):
    x = Variable(device.put([3.0]), name="x")
    y = x * x
    y.backward(enable_double_backprop=True)
    x_copy, y_copy = duplicate([x, y])
    assert y_copy.creator is x_copy.grad_var.creator is None
    assert (x_copy.name, float(x_copy), float(x_copy.grad_var), float(y_copy)) == ("x", 3, 6, 9)
    x_copy.array += 1
    (x_copy * y_copy).backward()
    assert (float(x), float(x.grad_var), float(x_copy.grad_var)) == (3, 6, 15)
    assert not duplicate(Variable(x.array, requires_grad=False)).requires_grad
