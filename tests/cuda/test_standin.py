"""The stand-in promises nothing that the real CuPy does not keep, and its own rules fire."""

import ctypes
import inspect
import re
from types import SimpleNamespace

import numpy as np
import pytest

from tests.cuda import real_cupy
from tests.cuda.standin import cublas, cupy, routines
from tests.cuda.standin.array import UnwrittenError
from tests.cuda.standin.devices import Traffic, counting_traffic
from tests.cuda.standin.streams import CaptureError
from tests.devices import Device
from tests.operators import layouts
from tests.operators.seeded import normal

CLASSES = ("Device", "Event", "Graph", "MemoryPool", "Stream")
# Real arrays can be made and viewed with no driver, but nothing can be computed.
VIEWS = {
    "itself": lambda xp, a: a,
    "element": lambda xp, a: a[1, 2, 3],
    "slices": lambda xp, a: a[1:, ::2, 1:3],
    "reversed": lambda xp, a: a[::-1, ..., ::-2],
    "new axis": lambda xp, a: a[1, None, :, 2],
    "transposed": lambda xp, a: a.T,
    "permuted": lambda xp, a: a.transpose(0, 2, 1),
    "swapped": lambda xp, a: a.swapaxes(0, -1),
    "moved": lambda xp, a: xp.moveaxis(a, 0, -1),
    "reshaped": lambda xp, a: a.reshape(-1, 4),
    "strided and reshaped": lambda xp, a: a[..., ::2].reshape(6, 2),
    "flat": lambda xp, a: a.ravel(),
    "squeezed": lambda xp, a: a[:1].squeeze(0),
    "bits": lambda xp, a: a.view(np.uint32),
    "broadcast": lambda xp, a: xp.broadcast_to(a[0, 0], (5, 4)),
    "same dtype": lambda xp, a: a.T.astype(a.dtype, copy=False),
    "already contiguous": lambda xp, a: xp.ascontiguousarray(a[1]),
}


def real_array(shape=(2, 3, 4)):
    import cupy

    memory = cupy.cuda.UnownedMemory(4096, 4096, None, 0)
    return cupy, cupy.ndarray(shape, np.float32, cupy.cuda.MemoryPointer(memory, 0))


def layout(name, xp, array):
    view = VIEWS[name](xp, array)
    strides = [step for step, size in zip(view.strides, view.shape, strict=True) if size > 1]
    flags = view.flags.c_contiguous, view.flags.f_contiguous, view.base is array, view is array
    return (
        type(view).__name__,
        view.shape,
        strides,
        view.dtype,
        flags,
        view.data.ptr - array.data.ptr,
    )


def real_layout(name):
    return layout(name, *real_array())


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_is_laid_out_as_the_real_one(name):
    assert layout(name, cupy, cupy.zeros((2, 3, 4), np.float32)) == real_cupy.call(
        real_layout, name
    )


def borrowed_layout(xp, address):
    memory = xp.cuda.UnownedMemory(address, 96, "owner", 0)
    array = xp.ndarray((2, 3), np.dtype("f"), xp.cuda.MemoryPointer(memory, 8), (0, 16))[:, 1:]
    return array.strides, array.data.ptr - address, array.data.device_id, array.data.mem._owner


def real_borrowed_layout():
    return borrowed_layout(real_array()[0], 4096)


def test_borrowed_memory_is_viewed_as_the_real_one_and_knows_its_owner():
    memory = np.zeros(96, np.uint8)
    assert borrowed_layout(cupy, memory.ctypes.data) == real_cupy.call(real_borrowed_layout)


def offered(owner, path):
    """Yield the dotted path of each public name, and its parameters if it is a function."""
    for name in dir(owner):
        if name.startswith("_") and name not in vars(type(owner)):
            continue
        if re.fullmatch(
            r"_[a-z].*|__(module|weakref|slots|dict|firstlineno|static_attributes)__", name
        ):
            continue
        value = getattr(owner, name)
        is_plain = inspect.isroutine(value) and not name.startswith("_")
        yield (*path, name), parameters_of(value) if is_plain else []
        if isinstance(value, SimpleNamespace) or name in ("device", *CLASSES):
            yield from offered(value, (*path, name))


def parameters_of(function):
    """List the parameters that can be passed by name, with their positions if they have any."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return [
        (p.name, None if p.kind == p.KEYWORD_ONLY else position)
        for position, p in enumerate(parameters)
        if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    ]


def real_parameters(function):
    try:
        names = list(inspect.signature(function).parameters)
    except ValueError:  # Cython puts the signature in the docstring.
        listed = function.__doc__.partition("(")[2].partition(")")[0]
        names = [
            item.partition("=")[0].split()[-1].lstrip("*") for item in listed.split(",") if item
        ]
    return [name for name in names if name not in ("self", "")]


def not_in_real_cupy(names):
    roots = dict(zip(("cupy", "array"), real_array(), strict=True))
    faults = []
    for (root, *path), parameters in names:
        value = roots[root]
        for name in path:
            value = getattr(value, name, faults)
        if value is faults:
            faults.append(".".join(path))
            continue
        real = real_parameters(value) if parameters else []
        for name, position in parameters:
            if name not in (real if position is None else real[position : position + 1]):
                faults.append(f"{'.'.join(path)}({name})")
    return faults


def test_every_name_and_parameter_is_real():
    names = [*offered(cupy, ["cupy"]), *offered(cupy.zeros(1), ["array"])]
    assert len(names) > len(routines.NAMES)
    assert real_cupy.call(not_in_real_cupy, names) == []


def test_an_invented_name_or_parameter_would_be_noticed():
    names = [(("array", "flags", "writeable"), []), (("array", "sum"), [("where", None)])]
    assert real_cupy.call(not_in_real_cupy, names) == ["flags.writeable", "sum(where)"]


def real_bytes(value, size):
    import cupy

    is_array = isinstance(value, np.ndarray)
    argument = (cupy.cuda.function.CNumpyArray if is_array else cupy._core._scalar.CScalar)(value)
    return ctypes.string_at(argument.ptr, size)


STRUCT = np.array(bytes(range(248)), "V248")


@pytest.mark.parametrize(
    "value",
    [True, 7, 2.5, np.int32(7), np.float32(2.5), STRUCT],
    ids=lambda value: type(value).__name__,
)
def test_real_cupy_passes_a_scalar_as_the_bytes_of_its_numpy_type(value):
    expected = np.array(value).tobytes()
    assert real_cupy.call(real_bytes, value, len(expected)) == expected


@pytest.mark.parametrize(
    "misuse",
    [
        np.asarray,
        lambda a: a + np.ones(3),
        lambda a: np.ones(3) * a,
        lambda a: a + np.array(1.0),
        lambda a: a + [1, 2, 3],  # noqa: RUF005
        lambda a: cupy.concatenate([a, np.ones(3)]),
        lambda a: cupy.where(a > 0, a, np.ones(3)),
        lambda a: cupy.exp(np.ones(3)),
        lambda a: np.median(a),
        lambda a: range(a.astype(int)[0]),
    ],
)
def test_the_host_and_the_device_do_not_mix(misuse):
    with pytest.raises(TypeError):
        misuse(cupy.ones(3))


@pytest.mark.parametrize(
    "work",
    [
        lambda a: a + 1,
        lambda a: a.sum(),
        lambda a: a.copy(),
        lambda a: a.astype(int),
        lambda a: a.T.reshape(-1),
        lambda a: a.fill(0),
        lambda a: a[cupy.arange(2)],
        lambda a: cupy.ascontiguousarray(a.T),
    ],
)
def test_work_on_a_device_that_is_not_current_is_refused(work):
    a = cupy.ones((2, 3))
    work(a)
    with cupy.cuda.Device(1), pytest.raises(ValueError, match="current device"):
        work(a)


@pytest.mark.parametrize(
    ("work", "expected"),
    [
        (lambda a: (a[1:] * 2).sum(), Traffic()),
        (lambda a: a[cupy.arange(2)], Traffic()),
        (lambda a: a.get(), Traffic(reads=1)),
        (lambda a: a[0].item(), Traffic(reads=1)),
        (lambda a: bool(a.any()), Traffic(reads=1)),
        (lambda a: a[a > 0], Traffic(reads=1)),
        (cupy.flatnonzero, Traffic(reads=1)),
        (lambda a: a[[0, 1]], Traffic(uploads=1)),
        (lambda a: cupy.asarray(2.0), Traffic(uploads=1)),
    ],
)
def test_traffic_is_counted(work, expected):
    a = cupy.ones(3)
    with counting_traffic() as traffic:
        work(a)
    assert traffic == expected


def capture(work):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        result = work()
        return stream.end_capture(), result


@pytest.mark.parametrize(
    "work",
    [
        lambda a: (a + 1).sum(),
        lambda a: a.T.astype(np.float16).copy(),
        lambda a: a.T.reshape(-1),
        lambda a: a.T.ravel(),
        lambda a: a[cupy.arange(1)],
        lambda a: cupy.add(cupy.broadcast_to(a[0], (2, 3)), 1, out=cupy.empty((2, 3))),
    ],
)
def test_a_captured_routine_runs_only_at_each_launch(work):
    a = cupy.ones((2, 3))
    graph, result = capture(lambda: work(a))
    with pytest.raises(UnwrittenError):
        result.get()
    for seed in range(2):
        a[...] = cupy.asarray(normal(2, 3, seed=seed))
        graph.launch()
        assert result.tolist() == work(a).tolist()


def test_a_captured_update_happens_once_a_launch():
    a, index = cupy.zeros(2), cupy.arange(1)
    graph, _ = capture(lambda: cupy.add.at(a, index, 1))
    graph.launch()
    graph.launch()
    assert a.tolist() == [2, 0]


@pytest.mark.parametrize("work", [lambda a: a @ a, lambda a: a.get(), lambda a: cupy.asarray([1])])
def test_cublas_and_traffic_cannot_be_captured(work):
    a = cupy.ones((2, 2))
    with pytest.raises(CaptureError):
        capture(lambda: work(a))


def test_empty_memory_cannot_be_read_until_it_is_written():
    a = cupy.empty((2, 3))
    a[0] = 1
    a.T[:2, 1] = 2
    assert a[:, :2].tolist() == [[1, 1], [2, 2]]
    with pytest.raises(UnwrittenError, match=r"\[1, 2\]"):
        a.sum()


@pytest.mark.parametrize(
    ("left", "right", "finite"),
    [((1, 2), (2, 1), False), ((3, 2), (2, 1), False), ((1, 1, 2), (2, 1), True)],
    ids=["one number", "split sums", "batch"],
)
def test_a_float16_product_is_widened_only_in_a_batch(left, right, finite):
    a, b = cupy.full(left, 300, np.float16), cupy.asarray(np.float16([300, -300]).reshape(right))
    assert np.isfinite(cupy.matmul(a, b).get()).all() == finite


@pytest.mark.parametrize("other", [layouts.fortran, layouts.shifted])
def test_a_product_repeats_its_bits_only_in_one_layout(other):
    device, values = Device("cuda", cupy), normal(20, 20)

    def square(lay):
        return cupy.matmul(lay(device, values), device.put(values)).get().tobytes()

    assert square(other) == square(other) != square(layouts.contiguous)


def real_cublas(constants, types):
    import cupy

    library = cupy.cuda.cublas
    values = {name: getattr(library, name) for name in constants}
    values |= {name: getattr(cupy.cuda.runtime, name) for name in types}
    return values, [real_parameters(x) for x in (library.gemmEx, library.gemmStridedBatchedEx)]


def test_cublas_has_the_real_constants_and_every_parameter():
    constants = {name: x for name, x in vars(cublas.bindings).items() if isinstance(x, int)}
    functions = (cublas.gemmEx, cublas.gemmStridedBatchedEx)
    parameters = [list(inspect.signature(function).parameters) for function in functions]
    real = real_cupy.call(real_cublas, constants, cublas.DATA_TYPES)
    assert real == (constants | cublas.DATA_TYPES, parameters)


@pytest.fixture
def gemm():
    """Give a call that writes 2 A B for two 2×2 matrices B. A change may name another argument."""
    a, b = (cupy.asarray(np.float32(x)) for x in ([1, 2, 0, 3, 4], [5, 6, 7, 8, 1, 0, 0, 1]))
    c, scalars = cupy.empty(8, np.float32), np.float32([2, 0])
    arguments = {"handle": cublas.get_cublas_handle(), "transa": 0, "transb": 0}
    arguments |= {"m": 2, "n": 2, "k": 2, "batchCount": 2, "computeType": 68, "algo": -1}
    arguments |= {"A": a.data.ptr, "Atype": 0, "lda": 3, "strideA": 0}
    arguments |= {"B": b.data.ptr, "Btype": 0, "ldb": 2, "strideB": 4}
    arguments |= {"C": c.data.ptr, "Ctype": 0, "ldc": 2, "strideC": 4}
    arguments |= {"alpha": scalars.ctypes.data, "beta": scalars[1:].ctypes.data}

    def call(**changes):
        changes = {key: arguments.get(value, value) for key, value in changes.items()}
        cublas.gemmStridedBatchedEx(**arguments | changes)
        return c.tolist()

    call.memory = a, b, scalars
    return call


def test_cublas_reads_and_writes_by_columns(gemm):
    assert gemm() == [46, 68, 62, 92, 2, 4, 6, 8]
    assert gemm(transa=1) == [34, 78, 46, 106, 2, 6, 4, 8]
    assert gemm(transb=1) == [52, 76, 60, 88, 2, 4, 6, 8]
    assert gemm(beta="alpha") == [150, 220, 182, 268, 6, 12, 18, 24]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"handle": cublas.FIRST_HANDLE + 1}, "handle"),
        ({"ldb": 2**31}, "32-bit"),
        ({"algo": 99}, "operations"),
        ({"Atype": 2}, "types"),
        ({"computeType": 77}, "types"),
        ({"A": "alpha"}, "on a device"),
        ({"alpha": "A"}, "on the host"),
        ({"lda": 1}, "follow one another"),
        ({"lda": 4}, "within their memory"),
        ({"strideC": 3}, "overlap"),
        ({"B": "C"}, "overlap"),
    ],
    ids=str,
)
def test_cublas_refuses_a_bad_argument(changes, complaint, gemm):
    with pytest.raises(cublas.CUBLASError, match=complaint):
        gemm(**changes)


def test_cublas_cannot_add_to_unwritten_memory_or_be_captured(gemm):
    with pytest.raises(UnwrittenError):
        gemm(beta="alpha")
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        with pytest.raises(RuntimeError, match="cuBLAS cannot be captured"):
            gemm()
