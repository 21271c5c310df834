"""A PackedWeight stands for its array, whatever it has served before."""

import copy
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from cupyops.core.packing import MOST_FORMS, forms_of
from cupyops.cpu.convolution import repeats
from tests.convolution.builders import conv, with_epilogue
from tests.convolution.test_epilogue import METHODS
from tests.devices import Device
from tests.operators.catalogue import CATALOGUE
from tests.operators.checks import FLOATS, assert_close, gradients
from tests.operators.formats import FORMATS, ChannelsLast, Formatted
from tests.operators.layouts import channels_last, contiguous, unaligned
from tests.operators.seeded import normal

WEIGHTED = [call for call in CATALOGUE if call.family in ("convolution", "deformable")]
LARGE_FILTERS = {
    "winograd in panels": conv((1, 70, 9, 13), 90, (3, 3), padding=1),
    "winograd in panels, in depth": conv((1, 48, 3, 9, 13), 48, (3, 3, 3), padding=1),
    "one pixel": conv((3, 300, 1, 1), 70, (1, 1)),
}


def packed_outcome(call, device, weight):
    variables = {key: cupyops.Variable(device.put(array)) for key, array in call.inputs.items()}
    del variables["weight"]
    y = call(call.put(device) | variables | {"weight": weight})[0]
    grads = cupyops.grad([y], list(variables.values()), [device.put(upstream_for(y))])
    return device.get(y), dict(zip(variables, map(device.get, grads), strict=True))


def upstream_for(y):
    return normal(*y.shape).astype(y.dtype)


def assert_stands_for_its_array(call, device, weight):
    y, grads = packed_outcome(call, device, weight)
    expected, expected_grads = gradients(call.astype("float64"), device, upstream_for(y))
    assert y.dtype == call.dtype
    assert_close(y, expected, what=repr(call))
    for key, grad in grads.items():
        assert_close(grad, expected_grads[key], what=f"{key} of {call!r}")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("call", WEIGHTED, ids=str)
def test_every_operator_with_a_weight(device, call, dtype):
    call = call.astype(dtype)
    assert_stands_for_its_array(
        call, device, cupyops.PackedWeight(device.put(call.inputs["weight"]))
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", METHODS | LARGE_FILTERS)
def test_every_method_in_every_layout(cpu, name, dtype):
    call = (METHODS | LARGE_FILTERS)[name].astype(dtype)
    weight = cupyops.PackedWeight(call.inputs["weight"])
    for kind in (Formatted, ChannelsLast):
        for memory_format in FORMATS:
            assert_stands_for_its_array(kind.like(call, memory_format), cpu, weight)


def random_use(rng, array):
    """Use a square weight in either direction, with any geometry and layout."""
    groups, transposed = int(rng.choice([1, 2, 4])), rng.random() < 0.5
    shape = (int(rng.integers(1, 3)), len(array) * (1 if transposed else groups))
    x = normal(*shape, *rng.integers(5, 30, 2)).astype(array.dtype)
    options = {"stride": int(rng.choice([1, 1, 2, 3])), "padding": 1, "groups": groups}
    options["dilation"] = int(rng.choice([1, 1, 2]))
    memory_format = str(rng.choice(FORMATS))

    def use(weight):
        with cupyops.using_config("memory_format", memory_format):
            return (cupyops.conv_transpose2d if transposed else cupyops.conv2d)(
                x, weight, **options
            )

    return use


@pytest.mark.parametrize("shape", [(32, 32, 3, 3), (72, 72, 3, 3), (40, 40, 1, 1), (4, 4, 2, 3)])
def test_one_weight_serves_any_call_from_any_thread(shape):
    rng, array = np.random.default_rng(0), normal(*shape).astype("float32")
    weight, uses = cupyops.PackedWeight(array), [random_use(rng, array) for _ in range(40)]
    with ThreadPoolExecutor(4) as pool:
        for use, y in zip(uses, pool.map(lambda use: use(weight), uses), strict=True):
            assert_close(y, use(array))
    assert 1 < len(forms_of(weight.array)) <= MOST_FORMS


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize("name", METHODS)
def test_a_repeated_call_gives_the_same_bits(name, memory_format):
    call = with_epilogue(METHODS[name], "relu6").astype("float32")
    relaid = channels_last if memory_format == "channels_last" else contiguous
    arrays = {key: relaid(Device.named("cpu"), array) for key, array in call.inputs.items()}
    weight = cupyops.PackedWeight(call.inputs["weight"])
    call = Formatted.like(call, memory_format)
    call(arrays | {"input": -arrays["input"], "weight": weight})
    (y,), (first,) = (call(arrays | {"weight": w}) for w in (weight, copy.copy(weight)))
    assert_array_equal(y, first, strict=True)
    assert y.strides == first.strides


def test_only_the_very_same_call_is_repeated():
    array, x, bias = normal(32, 32, 3, 3), normal(2, 32, 12, 12).round(), normal(32)
    weight, stride = cupyops.PackedWeight(array), [1, 1]
    unaligned_x = unaligned(None, x)
    usual = {"input": x, "bias": bias, "padding": 1}
    changes = [
        {"input": other}
        for other in (x[:1], x.swapaxes(2, 3), x.astype(">f8"), unaligned_x, cupyops.Variable(x))
    ]
    changes += [{"bias": None}, {"bias": bias[::-1]}, {"padding": 0}, {"activation": "relu"}]
    changes += [{"residual": x}, {"stride": stride}]
    with mock.patch.object(repeats, "run", wraps=repeats.run) as run:
        for change in changes:
            for _ in range(2):
                cupyops.conv2d(weight=weight, **usual)
            run.assert_called()
            run.reset_mock()
            y, expected = (cupyops.conv2d(weight=w, **usual | change) for w in (weight, array))
            assert type(y) is type(expected)
            assert_close(getattr(y, "array", y), getattr(expected, "array", expected))
            run.assert_not_called()
        stride[0] = 2
        assert cupyops.conv2d(weight=weight, stride=stride, **usual).shape == (2, 32, 6, 12)
        for setting in ("winograd", False), ("memory_format", "channels_last"):
            cupyops.conv2d(weight=weight, **usual)
            with cupyops.using_config(*setting):
                cupyops.conv2d(weight=weight, **usual)
            run.assert_not_called()
    cupyops.conv2d(weight=weight, **usual)
    assert_close(
        cupyops.conv_transpose2d(weight=weight, **usual),
        cupyops.conv_transpose2d(weight=array, **usual),
    )
    for change in {"padding": True}, {"padding": 1.0}, {"input": np.ma.masked_array(x)}:
        cupyops.conv2d(weight=weight, **usual)
        with pytest.raises(TypeError):
            cupyops.conv2d(weight=weight, **usual | change)


def test_other_sizes_of_input_share_one_form():
    weight = cupyops.PackedWeight(normal(24, 16, 1, 1))
    with cupyops.using_config("memory_format", "channels_last"):
        for size in (2, 7, 30, 64):
            cupyops.conv2d(normal(2, 16, size, size), weight)
    assert len(forms_of(weight.array)) == 1


def test_a_filter_with_a_masked_tap_does_not_leak():
    array = normal(32, 32, 3, 3).astype("float32")
    array[..., 2, :] = 0
    x = np.zeros((1, 32, 16, 16), "float32")
    x[:, :, 8:] = 1e6
    for memory_format in FORMATS:
        with cupyops.using_config("memory_format", memory_format):
            assert not cupyops.conv2d(x, cupyops.PackedWeight(array), padding=1)[:, :, :8].any()


def test_it_is_a_constant_copy(device):
    array = device.put(np.ones((2, 3, 1), "float32"))
    weight = cupyops.PackedWeight(cupyops.Variable(array))
    array[...] = 5
    assert (weight.shape, weight.ndim, weight.dtype) == ((2, 3, 1), 3, "float32")
    y = cupyops.conv1d(device.put(np.ones((3, 4), "float32")), weight)
    assert isinstance(y, device.xp.ndarray)
    assert (device.get(y) == 3).all()


def test_its_array_cannot_be_changed():
    weight = cupyops.PackedWeight(np.ones((2, 3), ">f4").T)
    with pytest.raises(ValueError, match="read-only"):
        weight.array[0] = 0
    with pytest.raises(ValueError, match="WRITEABLE"):
        weight.array.flags.writeable = True
    with pytest.raises(AttributeError):
        weight.array = np.zeros((3, 2))


@pytest.mark.parametrize(
    "clone", [lambda w: pickle.loads(pickle.dumps(w)), copy.deepcopy, copy.copy]
)
def test_it_pickles_as_its_array(clone):
    x, weight = normal(1, 32, 12, 12), cupyops.PackedWeight(normal(32, 32, 3, 3))
    y = cupyops.conv2d(x, weight)
    assert len(pickle.dumps(weight)) < weight.array.nbytes + 500
    assert_array_equal(cupyops.conv2d(x, clone(weight)), y)


def test_its_forms_go_with_it_but_backward_still_works():
    x, weight = cupyops.Variable(np.ones((1, 2, 3))), cupyops.PackedWeight(np.ones((4, 2, 1)))
    y, forms = cupyops.conv1d(x, weight), weakref.ref(forms_of(weight.array))
    del weight
    gc.collect()
    assert forms() is None
    y.sum().backward()
    assert (x.grad == 4).all()


@pytest.mark.parametrize(
    ("weight", "error", "message"),
    [
        ([[1.0]], TypeError, "weight to be a NumPy or CuPy array"),
        (np.ones((2, 2), int), TypeError, "weight to be float16, float32 or float64"),
        (np.ones(3), ValueError, r"weight of shape \(M, C\)"),
    ],
)
def test_a_bad_weight(weight, error, message):
    with pytest.raises(error, match=f"PackedWeight: expected {message}"):
        cupyops.PackedWeight(weight)
