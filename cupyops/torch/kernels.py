"""What an operator does below autograd: PyTorch allocates its results, and a kernel fills them."""

from collections.abc import Sequence
from typing import Any

import torch

from cupyops.autograd.primitive import Primitive
from cupyops.core.arrays import Array
from cupyops.torch import rehearsal, sharing
from cupyops.torch.calls import Call, Kind, Tensors, outlines, packed, unpack
from cupyops.torch.operands import TORCH_DTYPES, Operand
from cupyops.torch.readability import check_stored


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
        results = _allocate(call.primitive, arrays, operands[0].device)
        call.primitive.fill(arrays, sharing.to_arrays(results))
    return results


def outline(kind: Kind, *arguments: Any) -> Any:
    """Give a primitive's results for tensors that have no values, such as meta and fake ones."""
    call, operands = unpack(kind, arguments)
    dressed = [None if x is None else Operand(x, call.caller) for x in operands]
    with call.caller.settings.applied():
        return packed(_allocate(call.primitive, dressed, operands[0].device))


def _allocate(
    primitive: Primitive[Any], operands: Sequence[Array], device: torch.device
) -> Tensors:
    results: list[torch.Tensor | None] = []
    for index, result in enumerate(primitive.results(*operands)):
        if result is None:
            results.append(None)
            continue
        shape, dtype = result[0], TORCH_DTYPES[result[1]]
        if order := primitive.order(index, shape, operands):
            results.append(torch.empty_permuted(shape, order, dtype=dtype, device=device))
        else:
            results.append(torch.empty(shape, dtype=dtype, device=device))
    return results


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
