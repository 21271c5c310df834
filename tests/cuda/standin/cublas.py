"""cuBLAS's two general products, on raw addresses: C = alpha op(A) op(B) + beta C, by columns."""

import ctypes
from types import SimpleNamespace

import numpy as np

from tests.cuda.standin import products
from tests.cuda.standin.array import at_address, operand, write
from tests.cuda.standin.devices import Device, allocation_at

DATA_TYPES = {"CUDA_R_32F": 0, "CUDA_R_64F": 1, "CUDA_R_16F": 2}
OP_N, OP_T = 0, 1
COMPUTE_32F, COMPUTE_64F = 68, 70
GEMM_DEFAULT = -1
FIRST_HANDLE = 0x1000

_DTYPES = {0: np.float32, 1: np.float64, 2: np.float16}
# For each type of sums, the types that A and B may share, each with one that C may have.
_SUPPORTED = {COMPUTE_32F: {(2, 2), (2, 0), (0, 0)}, COMPUTE_64F: {(1, 1)}}


class CUBLASError(RuntimeError):
    """A call that cuBLAS refuses, or whose outcome it leaves undefined."""


def get_cublas_handle():
    return FIRST_HANDLE + Device().id


def gemmEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C, Ctype, ldc,
    computeType, algo,
):  # fmt: skip
    gemmStridedBatchedEx(
        handle, transa, transb, m, n, k, alpha, A, Atype, lda, 0, B, Btype, ldb, 0, beta,
        C, Ctype, ldc, 0, 1, computeType, algo,
    )  # fmt: skip


def gemmStridedBatchedEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB, beta,
    C, Ctype, ldc, strideC, batchCount, computeType, algo,
):  # fmt: skip
    _require(handle == get_cublas_handle(), "the current device's handle")
    _require(all(0 < x < 2**31 for x in (m, n, k, lda, ldb, ldc, batchCount)), "32-bit sizes")
    _require({transa, transb} <= {OP_N, OP_T} and algo == GEMM_DEFAULT, "known operations")
    _require(Atype == Btype and (Atype, Ctype) in _SUPPORTED.get(computeType, ()), "known types")
    a = _matrices(A, Atype, transa, m, k, lda, strideA, batchCount)
    b = _matrices(B, Btype, transb, k, n, ldb, strideB, batchCount)
    c = _matrices(C, Ctype, OP_N, m, n, ldc, strideC, batchCount)
    _require(_stands_apart(c, a, b), "results that overlap nothing")
    traits = [transa, transb, m, n, k, batchCount]
    traits += [x % products.VECTOR_BYTES for x in (A, B, C, lda, ldb, ldc)]
    multiply(c, a, b, *(_scalar(address, computeType) for address in (alpha, beta)), traits)


def multiply(c, a, b, alpha, beta, traits):
    factors = (operand(x).astype(c.dtype, copy=False) for x in (a, b))
    with np.errstate(all="ignore"):
        result = alpha * products.in_some_order(*factors, traits)
        write(c, result + beta * operand(c) if beta else result)


def _require(condition, what):
    if not condition:
        raise CUBLASError(f"cuBLAS needs {what}")


def _scalar(address, compute_type):
    _require(allocation_at(address) is None, "alpha and beta on the host")
    number = ctypes.c_double if compute_type == COMPUTE_64F else ctypes.c_float
    return number.from_address(address).value


def _matrices(address, data_type, operation, rows, columns, leading, stride, count):
    """View op(X) as (count, rows, columns). Element (i, j) of X lies at i + j * leading."""
    if operation == OP_T:
        stored = _matrices(address, data_type, OP_N, columns, rows, leading, stride, count)
        return stored.swapaxes(1, 2)
    dtype, allocation = np.dtype(_DTYPES[data_type]), allocation_at(address)
    _require(allocation is not None, "matrices on a device")
    _require(address % dtype.itemsize == 0, "aligned elements")
    _require(leading >= rows and stride >= 0, "columns and matrices that follow one another")
    span = (count - 1) * stride + (columns - 1) * leading + rows
    end = allocation.address + allocation.bytes.size
    _require(address + span * dtype.itemsize <= end, "matrices within their memory")
    strides = [step * dtype.itemsize for step in (stride, 1, leading)]
    return at_address(allocation, address, (count, rows, columns), dtype, strides)


def _stands_apart(c, *factors):
    """Say whether no byte of `c` is written twice, or is read as a factor."""
    allocation = c._allocation
    marks = np.zeros(allocation.bytes.size, np.uint8)
    allocation.over(marks, c._host)[...] = 1
    return np.count_nonzero(marks) == c.nbytes and not any(
        allocation.over(marks, x._host).any() for x in factors if x._allocation is allocation
    )


bindings = SimpleNamespace(
    gemmEx=gemmEx,
    gemmStridedBatchedEx=gemmStridedBatchedEx,
    CUBLAS_OP_N=OP_N,
    CUBLAS_OP_T=OP_T,
    CUBLAS_COMPUTE_32F=COMPUTE_32F,
    CUBLAS_COMPUTE_64F=COMPUTE_64F,
    CUBLAS_GEMM_DEFAULT=GEMM_DEFAULT,
)
