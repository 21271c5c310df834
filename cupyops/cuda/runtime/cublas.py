"""Matrix products, through cuBLAS, which reads and writes strided matrices where they lie."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import working_dtype
from cupyops.core.lending import LENT_PRODUCT, Matrices
from cupyops.cuda.runtime.boundary import clear, copied, empty, store
from cupyops.cuda.runtime.outlines import Step
from cupyops.cuda.runtime.plans import queue, queue_step

# The most terms to add one after another in float32. Their error is then about 2e-6.
LONGEST_SUM = 2**14
# Sizes and leading dimensions are 32-bit. Cutting at a power of two keeps the parts aligned.
LARGEST_SIZE = 2**30

# cuBLAS takes alpha and beta by address, in the type of the sums.
_ZERO_AND_ONE = {char: np.array([0, 1], char) for char in "fd"}


def matmul(a: Array, b: Array, out: Array, *, add: bool = False) -> Array:
    """Multiply (..., M, K) by (..., K, N), summing in at least float32. Leading axes broadcast.

    The product goes to `out`, or is added to it. Only a matrix that has neither contiguous rows
    nor contiguous columns is copied.
    """
    if out.size and a.shape[-1]:
        _multiply(a[(None,) * (out.ndim - a.ndim)], b[(None,) * (out.ndim - b.ndim)], out, add)
    elif not add:
        clear(out)
    return out


def _multiply(a: Array, b: Array, c: Array, add: bool) -> None:
    """Cut a product until cuBLAS can take each part."""
    dtype = working_dtype(a.dtype)
    longest = LARGEST_SIZE if dtype == np.float64 else min(LONGEST_SUM, LARGEST_SIZE)
    if max(c.shape) > LARGEST_SIZE:
        for parts in _cut(a, b, c, c.shape.index(max(c.shape)), LARGEST_SIZE):
            _multiply(*parts, add)
    elif c.dtype != dtype or not _is_matrices(c):
        # Given a float16 result, cuBLAS may add its own partial sums in float16.
        sums = copied(c, dtype) if add else empty(c, c.shape, dtype)
        _multiply(a, b, sums, add)
        store(sums, c)
    elif a.shape[-1] > longest:
        for first in range(0, a.shape[-1], longest):
            some = slice(first, first + longest)
            _multiply(a[..., some], b[..., some, :], c, add or first > 0)
    elif not (_is_matrices(a) and _is_matrices(b)):
        _multiply(a if _is_matrices(a) else copied(a), b if _is_matrices(b) else copied(b), c, add)
    elif not _is_one_batch(a, b, c):
        _, shortest = min((size, axis) for axis, size in enumerate(c.shape[:-2]) if size > 1)
        for parts in _cut(a, b, c, shortest, 1):
            _multiply(*parts, add)
    else:
        _queue_product(a, b, c, add)


def _cut(
    a: Array, b: Array, c: Array, axis: int, step: int
) -> Iterator[tuple[Array, Array, Array]]:
    """Give slices of the result along an axis, each after the factors that it needs."""
    cuts_a = axis != c.ndim - 1 and a.shape[axis] > 1
    cuts_b = axis != c.ndim - 2 and b.shape[axis] > 1
    for first in range(0, c.shape[axis], step):
        key = (*[slice(None)] * axis, slice(first, first + step))
        yield a[key] if cuts_a else a, b[key] if cuts_b else b, c[key]


def _steps(x: Array) -> list[int]:
    """Give the strides in elements. An axis of one element has none, and so broadcasts."""
    return [stride // x.itemsize * (n > 1) for n, stride in zip(x.shape, x.strides, strict=True)]


def _leading_dimension(x: Array) -> int:
    """Give the step between the columns if cuBLAS can take them untransposed, and otherwise 0."""
    (rows, columns), (down, across) = x.shape[-2:], _steps(x)[-2:]
    leading = across if columns > 1 else rows
    return leading if (rows == 1 or down == 1) and rows <= leading <= LARGEST_SIZE else 0


def _is_matrices(x: Array) -> bool:
    """Say whether cuBLAS can take them in place, transposed or not."""
    return min(_steps(x)) >= 0 and any(map(_leading_dimension, (x, x.swapaxes(-1, -2))))


def _is_one_batch(a: Array, b: Array, c: Array) -> bool:
    """Say whether one stride for each array steps through all the leading axes."""
    axes = [axis for axis, size in enumerate(c.shape[:-2]) if size > 1]
    return math.prod(c.shape[:-2]) <= LARGEST_SIZE and all(
        steps[outer] == steps[inner] * c.shape[inner]
        for steps in map(_steps, (a, b, c))
        for outer, inner in itertools.pairwise(axes)
    )


def _batch_stride(x: Array) -> int:
    return next((step for step in reversed(_steps(x)[:-2]) if step), 0)


def _matrices(x: Array, count: int) -> Matrices:
    """Describe an operand of `count` products as cuBLAS sees it."""
    leading, stride = _leading_dimension(x), _batch_stride(x)
    steps = (1, leading) if leading else (_leading_dimension(x.swapaxes(-1, -2)), 1)
    shape = (count if stride else 1, *x.shape[-2:])
    return Matrices(x.dtype, x.address - x.base().address, shape, (stride, *steps))


def _bindings() -> Any:
    """Give CuPy's bindings, which are not public, or None if they have gone."""
    try:
        library = cupy.cuda.cublas  # It is imported on first use.
    except (AttributeError, ImportError):
        return None
    return library if all(hasattr(library, f"gemm{x}Ex") for x in ("", "StridedBatched")) else None


def _queue_product(a: Array, b: Array, c: Array, add: bool) -> None:
    if library := _bindings():
        queue_step(_gemm(library, a, b, c, add))
    else:
        queue(_multiply_by_cupy, a, b, c, add)


def _gemm(library: Any, a: Array, b: Array, c: Array, add: bool) -> Step:
    """Work out every argument but the handle and the addresses, so that a replay makes no views.

    The bindings set the handle's stream to the current one. As in CuPy's own products, its pointer
    mode and math mode are taken to be the defaults, under which these sums never use TF32.
    """
    if not _leading_dimension(c):  # cuBLAS writes only columns.
        a, b, c = (x.swapaxes(-1, -2) for x in (b, a, c))
    count, runtime = math.prod(c.shape[:-2]), cupy.cuda.runtime
    types = {"e": runtime.CUDA_R_16F, "f": runtime.CUDA_R_32F, "d": runtime.CUDA_R_64F}

    def operation(x: Array) -> Any:
        return library.CUBLAS_OP_N if _leading_dimension(x) else library.CUBLAS_OP_T

    def layout(x: Array) -> tuple[int, ...]:
        leading = _leading_dimension(x) or _leading_dimension(x.swapaxes(-1, -2))
        return types[x.dtype.char], leading, *([_batch_stride(x)] if count > 1 else [])

    numbers = _ZERO_AND_ONE[c.dtype.char]
    alpha, beta = numbers[1:].ctypes.data, numbers[int(add) :].ctypes.data
    sums = library.CUBLAS_COMPUTE_64F if c.dtype == np.float64 else library.CUBLAS_COMPUTE_32F
    problem = (operation(a), operation(b), *c.shape[-2:], a.shape[-1], alpha)
    method = (*([count] if count > 1 else []), sums, library.CUBLAS_GEMM_DEFAULT)
    after_a, after_b, after_c = layout(a), (*layout(b), beta), (*layout(c), *method)
    views = tuple(_matrices(x, count) for x in (a, b, c))
    a_offset, b_offset, c_offset = (view.offset for view in views)
    gemm = library.gemmStridedBatchedEx if count > 1 else library.gemmEx
    handle = cupy.cuda.get_cublas_handle  # Each thread has its own for each device.

    def run(bases: tuple[Array, ...]) -> None:
        if (lent := LENT_PRODUCT.get()) and lent(bases, views, add):
            return
        a, b, c = bases
        a, b, c = a.data.ptr + a_offset, b.data.ptr + b_offset, c.data.ptr + c_offset
        gemm(handle(), *problem, a, *after_a, b, *after_b, c, *after_c)

    return Step(run, (a.base(), b.base(), c.base()))


def _multiply_by_cupy(a: Array, b: Array, c: Array, add: bool) -> None:
    # Given float16, CuPy forms a 1×1 result in float16, and cuBLAS may add its split sums in it.
    product = cupy.matmul(a.astype(c.dtype, copy=False), b.astype(c.dtype, copy=False))
    if add:
        c += product
    else:
        c[...] = product
