"""What an operator does at autograd's level: its primitive's rules, in reverse and forward mode.

An operator of PyTorch's own records itself at one level of `torch.func` at a time, inside the
dispatcher. So do these, which keeps them right in traced graphs too. With the public
``register_autograd`` they would refuse ``func.grad``, and give zeros under ``func.jvp``.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from cupyops.autograd.primitive import Pullback
from cupyops.core.settings import Settings
from cupyops.torch import engine, tracers
from cupyops.torch.calls import Call, Caller, Kind, Tensors, operator_of, packed, unpack, widened
from cupyops.torch.readability import check_readable
from cupyops.torch.tangents import push_forward

_OneLevelFunction: Any = torch.autograd.function._SingleLevelFunction


class _Dispatch(NamedTuple):
    """A call on its way down, and the modes that it arrived in."""

    call: Call
    keys: Any
    notation: Sequence[Any]
    records: bool
    has_tangents: bool


def record(kind: Kind, keys: Any, *arguments: Any) -> Any:
    """Run an operator, as a step that PyTorch can differentiate."""
    call, operands = unpack(kind, arguments)
    records = torch.is_grad_enabled()
    tracked = [records and x is not None and x.requires_grad for x in operands]
    is_tracked = True in tracked
    if is_tracked:
        _check_constants(call, tracked)
        if call.primitive.substitutes():
            return call.in_steps(operands)
    notation = arguments[len(operands) :]
    dispatch = _Dispatch(call, keys, notation, records, torch._C._is_fwd_grad_enabled())
    if torch._C._are_functorch_transforms_active():
        with enable_single_level_autograd_function():
            results = Cupyops.apply(dispatch, *operands)
    else:
        results = Cupyops.apply(dispatch, *operands)
    if is_tracked and 0 in call.primitive.kept_results:
        return packed([results[0].clone(), *results[1:]])  # The user may change it in place.
    return packed(results)


class Cupyops(_OneLevelFunction):  # type: ignore[misc]
    """The node of every primitive."""

    # Compiled autograd asks every node for this.
    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)

    @staticmethod
    def forward(ctx: Any, dispatch: _Dispatch, *operands: Any) -> tuple[Any, ...]:
        """Pass the call on. Save every operand, so that PyTorch sees any change to one."""
        primitive = dispatch.call.primitive
        if torch._C._are_functorch_transforms_active():
            # A Function turns both modes off, but the outer transforms have yet to see the call.
            with (
                torch.set_grad_enabled(dispatch.records),
                forward_ad._set_fwd_grad_enabled(dispatch.has_tangents),
            ):
                results = _below_autograd(dispatch, operands)
        else:
            results = _below_autograd(dispatch, operands)
        ctx.call = dispatch.call
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*operands, *[results[index] for index in primitive.kept_results])
        ctx.save_for_forward(*operands, *results)
        return results

    @staticmethod
    @tracers.uncompiled
    def backward(ctx: Any, *upstream: Any) -> tuple[Any, ...]:
        """Apply the derivative rule."""
        function, primitive = ctx.call.caller.function, ctx.call.primitive
        count, saved = len(primitive.operands), ctx.saved_tensors
        tracers.check_untraced(function)
        _check_each(function, "each tensor saved for backward", saved)
        _check_each(function, "the upstream gradient", upstream)
        gradients: dict[int, Any] = {}
        wanted = _wanted(ctx)
        if wanted and any(gy is not None for gy in upstream):
            operands: Tensors = saved[:count]
            gys: Tensors = upstream
            if primitive.adds_terms:  # Autograd rounds the gradients to their operands' dtypes.
                operands, gys = widened(operands), widened(gys)
            caller = Caller(function, Settings.current().joined(ctx.call.caller.settings))
            found = primitive.derivative(
                Pullback(wanted, gys, operands, saved[count:], caller.apply)
            )
            for index, gradient in zip(wanted, found, strict=True):
                gradients[index] = engine.in_graph(gradient, saved[index])
        return None, *map(gradients.get, range(count))

    @staticmethod
    def jvp(ctx: Any, _: None, *moves: Any) -> tuple[Any, ...]:
        """Apply the rule for tangents."""
        call, count = ctx.call, len(moves)
        operands, results = ctx.saved_tensors[:count], ctx.saved_tensors[count:]
        _check_each(call.caller.function, "each tangent", moves)
        _check_constants(call, [move is not None for move in moves])
        return tuple(push_forward(call, moves, operands, results))


def _below_autograd(dispatch: _Dispatch, operands: Tensors) -> tuple[Any, ...]:
    kind, keys = type(dispatch.call.primitive), dispatch.keys & torch._C._after_autograd_keyset
    with torch._C._AutoDispatchBelowAutograd():
        results = operator_of(kind).redispatch(keys, *operands, *dispatch.notation)
    return results if kind.result_count > 1 else (results,)


def _wanted(ctx: Any) -> tuple[int, ...]:
    """List the operands whose gradients this backward pass will use."""
    roles, needs = ctx.call.primitive.operands.values(), ctx.needs_input_grad[1:]
    wanted = [i for i, role in enumerate(roles) if needs[i] and role.gradient == "computed"]
    if len(wanted) > 1 and engine.is_running(ctx):
        given = [index for index, outline in enumerate(ctx.call.outlines) if outline]
        nodes = dict(zip(given, ctx.next_functions, strict=True))
        wanted = [index for index in wanted if engine.will_reach(nodes[index][0])]
    return tuple(wanted)


def _check_each(function: str, name: str, tensors: Tensors) -> None:
    for tensor in tensors:
        if tensor is not None:
            check_readable(function, name, tensor)


def _check_constants(call: Call, are_tracked: Sequence[bool]) -> None:
    for (name, role), is_tracked in zip(call.primitive.operands.items(), are_tracked, strict=True):
        if is_tracked and role.gradient == "refused":
            refuse_derivative(call.caller.function, name)


def refuse_derivative(function: str, name: str) -> None:
    """Raise for an operand that asks for a derivative which the operator lacks."""
    raise ValueError(
        f"{function}: expected {name} to require no gradient, since cupyops gives it none, "
        f"got a tensor that requires one or has a tangent; pass {name}.detach()"
    )
