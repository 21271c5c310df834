"""Forward mode: a primitive's rule for tangents, applied to tensors."""

from typing import Any

import torch
from torch.autograd import forward_ad

from cupyops.autograd.primitive import Pushforward
from cupyops.torch.calls import Call, Tensors, widened


def push_forward(call: Call, moves: Tensors, operands: Tensors, results: Tensors) -> Tensors:
    """Give the tangent of each result, from the dual operands and their tangents, the `moves`."""
    call = call._replace(caller=call.caller.for_rules())
    # With this off, as PyTorch leaves it, an outer `jvp` would take the tangents for constants.
    with forward_ad._set_fwd_grad_enabled(True):
        if call.primitive.substitutes():
            return [forward_ad.unpack_dual(call.in_steps(operands), level=0).tangent]
        primals = list(map(_primal, operands, moves))
        tangents = _by_the_rule(call, moves, primals, results)
        return [_as_tangent_of(y, t, moves) for y, t in zip(results, tangents, strict=True)]


def _by_the_rule(call: Call, moves: Tensors, operands: Tensors, results: Tensors) -> Tensors:
    with_roles = zip(moves, call.primitive.operands.values(), strict=True)
    moves = [move if role.gradient == "computed" else None for move, role in with_roles]
    if all(move is None for move in moves) or not any(map(_is_float, results)):
        return [None] * len(results)
    return call.primitive.tangent(
        Pushforward(widened(moves), widened(operands), widened(results), call.caller.apply)
    )


def _primal(operand: Any, move: Any) -> Any:
    return operand if move is None else forward_ad.unpack_dual(operand, level=0).primal


def _as_tangent_of(result: Any, tangent: Any, moves: Tensors) -> Any:
    """Round a tangent, and part it from the operands', which a change in place must not reach."""
    if not _is_float(result):
        return None
    if tangent is None:
        return torch.zeros_like(result)
    is_shared = tangent._is_view() or any(tangent is move for move in moves)
    return tangent.to(result.dtype, copy=is_shared)


def _is_float(tensor: Any) -> bool:
    return tensor is not None and tensor.is_floating_point()
