"""Any array that a user has gives the same bits as a clean copy of it.

The exceptions are sums. Channels-last arrays have kernels of their own, and cuBLAS may sum in
another order for another layout, so those are held to the error bound.
"""

from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.cuda.spying import planned_products
from tests.operators.calls import Call
from tests.operators.catalogue import CATALOGUE, SELECTING, SPATIAL, takes_integers
from tests.operators.checks import assert_close
from tests.operators.formats import is_dense_in
from tests.operators.layouts import layouts
from tests.operators.seeded import normal


def host_arrays(call):
    """Return the call's arrays, with an upstream gradient if it has a use for one."""
    upstream = normal(*call.expected()[0].shape).astype(call.dtype)
    return call.arrays | {"upstream": upstream} if call.inputs else call.arrays


def outcome(call, device, arrays):
    """Return the results from arrays and from Variables, and every gradient."""
    arrays = dict(arrays)
    upstream = arrays.pop("upstream", None)
    results = list(call(arrays))
    if call.inputs:
        variables = {key: cupyops.Variable(arrays[key]) for key in call.inputs}
        with cupyops.using_config("deterministic", True):
            y = call(arrays | variables)[0]
            results += [y, *cupyops.grad([y], list(variables.values()), [upstream])]
    return [device.get(result) for result in results]


def is_only_channels_last(array):
    return is_dense_in("channels_last", array) and not is_dense_in("contiguous", array)


def assert_layouts_do_not_matter(call, device, arrays, variants):
    """Each of `variants` holds, by name, stand-ins for some of the arrays."""
    clean = {key: device.put(array) for key, array in arrays.items()}
    with planned_products() if device.name == "cuda" else nullcontext() as through_cublas:
        expected = outcome(call, device, clean)
    selections = len(expected) - len(call.inputs) if call.stem in SELECTING else 0
    for changes in variants:
        reordered = through_cublas or any(map(is_only_channels_last, changes.values()))
        pairs = zip(outcome(call, device, clean | changes), expected, strict=True)
        for number, (actual, wanted) in enumerate(pairs):
            what = f"other {list(changes)}"
            if reordered and number >= selections and wanted.dtype.kind == "f":
                assert actual.dtype == wanted.dtype, what
                assert_close(actual, wanted, what=what)
            else:
                assert_array_equal(actual, wanted, err_msg=what, strict=True)


@pytest.mark.parametrize("call", CATALOGUE, ids=str)
def test_each_array_in_each_layout(device, call):
    call = call.astype(np.float32)
    arrays = host_arrays(call)
    variants = [{key: lay(device, a)} for lay in layouts(device) for key, a in arrays.items()]
    assert_layouts_do_not_matter(call, device, arrays, variants)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.parametrize("call", CATALOGUE, ids=str)
def test_all_arrays_at_once_in_the_other_dtypes(device, call, dtype):
    call = call.astype(dtype)
    arrays = host_arrays(call)
    variants = [{key: lay(device, a) for key, a in arrays.items()} for lay in layouts(device)]
    assert_layouts_do_not_matter(call, device, arrays, variants)


@pytest.mark.parametrize("kept", [np.s_[:1], np.s_[..., :1]], ids=["first axis", "last axis"])
@pytest.mark.parametrize("call", CATALOGUE, ids=str)
def test_broadcast_views(device, call, kept):
    arrays = host_arrays(call)
    views = {key: device.xp.broadcast_to(device.put(a[kept]), a.shape) for key, a in arrays.items()}
    copies = {key: np.broadcast_to(a[kept], a.shape) for key, a in arrays.items()}
    assert_layouts_do_not_matter(call, device, copies, [views])


@pytest.mark.parametrize("call", [call for call in SPATIAL if call.inputs], ids=str)
def test_the_upstream_gradient_of_a_global_pooling(device, call):
    """Its channels lie side by side, yet it is not channels-last."""
    arrays = host_arrays(call)
    shape = arrays["upstream"].shape
    per_channel = arrays["upstream"][(..., *[slice(1)] * (len(shape) - 2))]
    view = device.xp.broadcast_to(device.put(per_channel), shape)
    arrays["upstream"] = np.broadcast_to(per_channel, shape)
    assert_layouts_do_not_matter(call, device, arrays, [{"upstream": view}])


@pytest.mark.cpu
@pytest.mark.parametrize("call", CATALOGUE, ids=str)
def test_read_only_memory_maps(cpu, call, tmp_path):
    arrays = host_arrays(call)
    for key, array in arrays.items():
        np.save(tmp_path / f"{key}.npy", array)
    maps = {key: np.load(tmp_path / f"{key}.npy", mmap_mode="r") for key in arrays}
    assert all(type(result) is np.ndarray for result in call({k: maps[k] for k in call.arrays}))
    assert_layouts_do_not_matter(call, cpu, arrays, [maps])


class Opinionated(np.ndarray):
    """Like an array with units, it refuses NumPy's arithmetic."""

    def __array_ufunc__(self, *arguments, **options):
        return NotImplemented


# These two use NumPy on an operand that is not the first.
SCATTERED = Call.of(
    "conv_transpose2d",
    input=normal(2, 4, 2, 2),
    weight=normal(4, 4, 12, 12),
    bias=normal(4),
    stride=12,
)
JOINED = Call.of(
    "deform_conv2d",
    input=normal(2, 16, 12, 12),
    offset=normal(2, 18, 10, 10),
    weight=normal(16, 2, 3, 3),
    mask=normal(2, 9, 10, 10),
)


@pytest.mark.cpu
@pytest.mark.parametrize(
    "call", [*CATALOGUE, SCATTERED.labelled("scattered"), JOINED.labelled("joined")], ids=str
)
def test_each_array_as_a_subclass(cpu, call):
    arrays = host_arrays(call)
    variants = [{key: array.view(Opinionated)} for key, array in arrays.items()]
    assert_layouts_do_not_matter(call, cpu, arrays, variants)


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("call", "dtype"),
    [(call, "float32") for call in SPATIAL if call.rank == 3]
    + [(call, "int16") for call in SPATIAL if call.rank == 3 and takes_integers(call)],
    ids=str,
)
def test_a_big_endian_nifti_volume(cpu, call, dtype, tmp_path):
    nibabel = pytest.importorskip("nibabel")
    values = (100 * call.inputs["input"]).astype(dtype)
    header = nibabel.Nifti1Header(endianness=">")
    nibabel.Nifti1Image(values, np.eye(4), header, dtype=dtype).to_filename(tmp_path / "volume.nii")
    volume = nibabel.load(tmp_path / "volume.nii", mmap="r").dataobj.get_unscaled()
    assert (volume.dtype.byteorder, volume.flags.f_contiguous) == (">", True)
    call = call.astype(dtype)
    actual, expected = (call(call.arrays | {"input": x})[0] for x in (volume, values))
    assert_array_equal(actual, expected, strict=True)


TRANSCENDENTAL = {
    **{name: getattr(cupyops, name) for name in ("exp", "log", "tanh", "sigmoid", "softplus")},
    "log_softmax": lambda x: cupyops.log_softmax(x, axis=0),
    "scalar power": lambda x: x**1.7,
    "power": lambda x: x**x,
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", TRANSCENDENTAL)
def test_a_reversed_array_is_rounded_alike(device, name, dtype):
    """With AVX-512, NumPy has other code for negative strides, which differs in the last bit."""
    x = np.linspace(0.1, 9, 5000, dtype=dtype)
    clean, backward = device.put(x), device.put(x[::-1].copy())[::-1]
    expected, actual = (TRANSCENDENTAL[name](cupyops.Variable(a)) for a in (clean, backward))
    assert_array_equal(device.get(actual), device.get(expected))
