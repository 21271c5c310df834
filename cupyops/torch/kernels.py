"""What an operator does below autograd: PyTorch allocates its results, and a kernel fills them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from cupyops.autograd.primitive import Primitive
from cupyops.core.arrays import Array
from cupyops.core.dtypes import DType
from cupyops.core.geometry import Shape
from cupyops.core.layouts import Order
from cupyops.cpu.runtime import buffers
from cupyops.torch import rehearsal, sharing
from cupyops.torch.calls import Call, Kind, Tensors, outlines, packed, unpack
from cupyops.torch.operands import TORCH_DTYPES, Operand
from cupyops.torch.readability import check_stored

# On the CPU, PyTorch often gets fresh pages for so many bytes. Their faults can cost ten kernels.
CACHED_FROM = 4 << 20


def compute(kind: Kind, *arguments: Any) -> Any:
    """Run a primitive on CPU or CUDA tensors."""
    call, operands = unpack(kind, arguments)
    _check_operands(call, operands)
    rehearsal.check(call)
    return packed(run(call, operands))


def run(call: Call, operands: Tensors) -> Tensors:
    """Give the results of a call on tensors that are known to suit it."""
    with sharing.running(call.caller.settings, operands[0]):
        arrays = sharing.to_arrays(operands)
        results = _allocate(call.primitive, arrays, operands[0], _empty_or_cached)
        call.primitive.fill(arrays, sharing.to_arrays(results))
    return results


def outline(kind: Kind, *arguments: Any) -> Any:
    """Give a primitive's results for tensors that have no values, such as meta and fake ones."""
    call, operands = unpack(kind, arguments)
    dressed = [None if x is None else Operand(x, call.caller) for x in operands]
    with call.caller.settings.applied():
        return packed(_allocate(call.primitive, dressed, operands[0], _empty))


def _allocate(
    primitive: Primitive[Any], operands: Sequence[Array], beside: Any, empty: Callable[..., Any]
) -> Tensors:
    return [
        result and empty(*result, primitive.order(index, result[0], operands), beside)
        for index, result in enumerate(primitive.results(*operands))
    ]


def _empty(shape: Shape, dtype: DType, order: Order, beside: torch.Tensor) -> torch.Tensor:
    if order is None:
        return beside.new_empty(shape, dtype=TORCH_DTYPES[dtype])
    return torch.empty_permuted(shape, order, dtype=TORCH_DTYPES[dtype], device=beside.device)


def _empty_or_cached(shape: Shape, dtype: DType, order: Order, beside: torch.Tensor) -> Any:
    if math.prod(shape) * dtype.itemsize >= CACHED_FROM and beside.is_cpu:
        return torch.from_numpy(buffers.empty(shape, dtype, order))
    return _empty(shape, dtype, order, beside)


def _check_operands(call: Call, operands: Tensors) -> None:
    """Kernels trust their options, and a traced graph may be given any tensors at all."""
    function, names = call.caller.function, call.primitive.operands
    if outlines(operands) != call.outlines:
        name, traced, given = next(
            row
            for row in zip(names, call.outlines, outlines(operands), strict=True)
            if row[1] != row[2]
        )
        raise ValueError(
            f"{function}: expected {name} to be {traced}, as when cupyops.torch was traced, "
            f"got {given}; trace it again, or with dynamic shapes"
        )
    present = {name: x for name, x in zip(names, operands, strict=True) if x is not None}
    sharing.check_same_device(function, present)
    for name, tensor in present.items():
        check_stored(function, name, tensor)
