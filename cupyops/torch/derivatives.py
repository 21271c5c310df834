"""What an operator does at autograd's level: its primitive's rules, in reverse and forward mode.

An operator of PyTorch's own records itself at one level of `torch.func` at a time, inside the
dispatcher. So do these, which keeps them right in traced graphs too. With the public
``register_autograd`` they would refuse ``func.grad``, and give zeros under ``func.jvp``.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from cupyops.autograd.primitive import Primitive, Pullback
from cupyops.core.settings import Settings
from cupyops.torch import engine, kernels, tracers
from cupyops.torch.calls import (
    Call,
    Caller,
    Kind,
    Tensors,
    operator_of,
    outlines,
    packed,
    unpack,
    widened,
)
from cupyops.torch.readability import check_readable, is_plain
from cupyops.torch.tangents import push_forward

_OneLevelFunction: Any = torch.autograd.function._SingleLevelFunction


# What runs a call once autograd has seen it.
Below: TypeAlias = Callable[[Call, Tensors], Tensors]


class DirectCaller(Caller):
    """A caller that goes round the dispatcher, which costs as much as a small kernel does.

    It serves plain tensors, when no mode, transform or profiler would see the operator.
    """

    def apply(self, primitive: Primitive[Any], *operands: Any) -> tuple[Any, ...]:
        """Record and run a primitive, and give all its results."""
        call = Call(self, primitive, ())
        if forward_ad._current_level < 0 and not _is_tracked(operands):
            return tuple(kernels.run(call, operands))
        return tuple(_record(call, operands, kernels.run))


def record(kind: Kind, keys: Any, *arguments: Any) -> Any:
    """Run an operator, as a step that PyTorch can differentiate."""
    call, operands = unpack(kind, arguments)
    records, has_tangents = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def redispatch(call: Call, given: Tensors) -> Tensors:
        # A Function turns both modes off, but the outer transforms have yet to see the call.
        with (
            torch.set_grad_enabled(records),
            forward_ad._set_fwd_grad_enabled(has_tangents),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            rest = keys & torch._C._after_autograd_keyset
            results = operator_of(kind).redispatch(rest, *given, *arguments[len(given) :])
        return cast(Tensors, results) if kind.result_count > 1 else (results,)

    with enable_single_level_autograd_function():
        return packed(_record(call, operands, redispatch))


def _record(call: Call, operands: Tensors, below: Below) -> Tensors:
    if not _is_tracked(operands):
        return cast(Tensors, Cupyops.apply(call, below, *operands))  # There may be tangents.
    _check_constants(call, [x is not None and x.requires_grad for x in operands])
    if call.primitive.substitutes():
        return (call.in_steps(operands),)
    y, *others = Cupyops.apply(call, below, *operands)
    # The user may change a result in place, though backward reads it.
    return y.clone() if 0 in call.primitive.kept_results else y, *others


def _is_tracked(operands: Tensors) -> bool:
    return True in [x is not None and x.requires_grad for x in operands] and torch.is_grad_enabled()


class Cupyops(_OneLevelFunction):  # type: ignore[misc]
    """The node of every primitive."""

    # Compiled autograd asks every node for this.
    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)

    @staticmethod
    def forward(ctx: Any, call: Call, below: Below, *operands: Any) -> tuple[Any, ...]:
        """Pass the call on. Save every operand, so that PyTorch sees any change to one."""
        ctx.call, primitive, results = call, call.primitive, tuple(below(call, operands))
        ctx.set_materialize_grads(False)
        saved = *operands, *[results[index] for index in primitive.kept_results]
        ctx.save_for_backward(*saved)
        ctx.outlines = outlines(saved)
        ctx.save_for_forward(*operands, *results)
        return results

    @staticmethod
    @tracers.uncompiled
    def backward(ctx: Any, *upstream: Any) -> tuple[Any, ...]:
        """Apply the derivative rule."""
        function, primitive = ctx.call.caller.function, ctx.call.primitive
        count, saved = len(primitive.operands), ctx.saved_tensors
        is_direct = tracers.is_unwatched() and all(map(is_plain, (*saved, *upstream)))
        if not is_direct:
            tracers.check_untraced(function)
            _check_each(function, "each tensor saved for backward", saved)
            _check_each(function, "the upstream gradient", upstream)
        if outlines(saved) != ctx.outlines:  # Assigning to `.data` leaves no other trace.
            raise RuntimeError(
                f"{function}: expected the tensors that cupyops.torch saved for backward to be "
                f"{ctx.outlines} still, got {outlines(saved)}"
            )
        gradients: dict[int, Any] = {}
        wanted = _wanted(ctx, saved[:count])
        if wanted and any(gy is not None for gy in upstream):
            operands: Tensors = saved[:count]
            gys: Tensors = upstream
            if primitive.adds_terms:  # Autograd rounds the gradients to their operands' dtypes.
                operands, gys = widened(operands), widened(gys)
            settings = Settings.current().joined(ctx.call.caller.settings)
            caller = (DirectCaller if is_direct else Caller)(function, settings)
            found = primitive.derivative(
                Pullback(wanted, gys, operands, saved[count:], caller.apply)
            )
            for index, gradient in zip(wanted, found, strict=True):
                gradients[index] = engine.in_graph(gradient, saved[index])
        return None, None, *map(gradients.get, range(count))

    @staticmethod
    def jvp(ctx: Any, _call: None, _below: None, *moves: Any) -> tuple[Any, ...]:
        """Apply the rule for tangents."""
        call, count = ctx.call, len(moves)
        operands, results = ctx.saved_tensors[:count], ctx.saved_tensors[count:]
        _check_each(call.caller.function, "each tangent", moves)
        _check_constants(call, [move is not None for move in moves])
        return tuple(push_forward(call, moves, operands, results))


def _wanted(ctx: Any, operands: Tensors) -> tuple[int, ...]:
    """List the operands whose gradients this backward pass will use."""
    roles, needs = ctx.call.primitive.operands.values(), ctx.needs_input_grad[2:]
    wanted = [i for i, role in enumerate(roles) if needs[i] and role.gradient == "computed"]
    if len(wanted) > 1 and engine.is_running(ctx):
        given = [index for index, x in enumerate(operands) if x is not None]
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
