"""One PyTorch autograd function for every operator and every derivative order.

Forward runs a function on Variables and keeps their graph, the trace. Backward is the same autograd
function again, on a step that differentiates the trace, so nothing is computed twice.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import torch

from cupyops.autograd import Variable, grad
from cupyops.core.arrays import namespace
from cupyops.core.settings import Settings, force_backprop_mode
from cupyops.torch import sharing, tracers
from cupyops.torch.readability import check_readable

Tensors = Sequence[torch.Tensor | None]


class ForwardModeError(TypeError, NotImplementedError):
    """A dual tensor was passed. PyTorch's own signal for that is a NotImplementedError."""


class _Trace(NamedTuple):
    inputs: list[Any]
    outputs: list[Any]


class _Forward(NamedTuple):
    """The step from an operator's inputs to its outputs."""

    name: str
    function: Callable[..., Any]
    wanted: list[bool]
    settings: Settings

    def trace(self, tensors: Tensors, earlier: None = None) -> _Trace:
        inputs = _operands(tensors, self.wanted)
        with force_backprop_mode(), self.settings.applied():
            outputs = self.function(*inputs)
        return _Trace(inputs, list(outputs) if isinstance(outputs, tuple) else [outputs])


class _Backward(NamedTuple):
    """The step from another step's inputs and upstream gradients to its inputs' gradients."""

    name: str
    step: Any
    wanted: list[bool]
    differentiable: bool

    def trace(self, tensors: Tensors, earlier: _Trace | None = None) -> _Trace:
        count = len(tensors) - len(self.wanted)
        xs, ys = earlier or self.step.trace(tensors[:count])
        gys = _operands(tensors[count:], self.wanted)
        used = [i for i, y in enumerate(ys) if isinstance(y, Variable) and gys[i] is not None]
        gxs = grad(
            [ys[i] for i in used],
            [x for x in xs if isinstance(x, Variable)],
            [gys[i] for i in used],
            enable_double_backprop=self.differentiable,
        )
        return _Trace(xs + gys, [gxs.pop(0) if isinstance(x, Variable) else None for x in xs])


class CupyopsFunction(torch.autograd.Function):
    """Runs a step on tensors."""

    @staticmethod
    def forward(ctx: Any, step: Any, earlier: _Trace | None, *tensors: Any) -> tuple[Any, ...]:
        """Trace the step, and save its tensors so that PyTorch sees any change to them."""
        with sharing.on_stream(step.name, tensors[0]):
            trace = step.trace(tensors, earlier)
            results = tuple([_take(y) for y in trace.outputs])
        indices = [y for y in results if y is not None and not y.is_floating_point()]
        # Hung on a saved tensor, the trace is freed just when PyTorch frees what it has saved.
        hanger: Any = torch.empty(0, device="cpu")
        hanger.cupyops_trace = trace
        ctx.save_for_backward(hanger, *tensors, *indices)
        ctx.set_materialize_grads(False)
        ctx.step, ctx.addresses = step, _addresses(tensors)
        return results

    @staticmethod
    @tracers.uncompiled
    def backward(ctx: Any, *gys: torch.Tensor | None) -> tuple[Any, ...]:
        """Differentiate the trace, as a step that PyTorch can differentiate in turn."""
        name = ctx.step.name
        tracers.check_untraced(name)
        hanger, *saved = ctx.saved_tensors
        tensors = saved[: len(ctx.addresses)]
        _check_each(name, "each tensor saved for backward", tensors)
        _check_each(name, "the upstream gradient", gys)
        # Checkpointing, offloading and sharding drop or move saved tensors. Then trace again.
        unmoved = _addresses(tensors) == ctx.addresses
        trace = getattr(hanger, "cupyops_trace", None) if unmoved else None
        step = _Backward(name, ctx.step, _wanted(gys), torch.is_grad_enabled())
        return None, None, *_apply(step, trace, [*tensors, *gys])

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> NoReturn:
        """Refuse forward mode."""
        raise ForwardModeError(
            f"{ctx.step.name}: expected no dual tensor, since cupyops.torch has no forward-mode "
            "derivatives (jvp), got one as an operand or an upstream gradient"
        )


def run(function: Callable[..., Any], tensors: Tensors) -> tuple[torch.Tensor, ...]:
    """Call a function of arrays and Variables on readable tensors, as part of PyTorch's graph."""
    settings = Settings.current()
    if torch.are_deterministic_algorithms_enabled():
        settings = settings._replace(deterministic=True)
    return _apply(_Forward(function.__name__, function, _wanted(tensors), settings), None, tensors)


def _apply(step: _Forward | _Backward, earlier: _Trace | None, tensors: Tensors) -> tuple[Any, ...]:
    # A transform may be active although it has wrapped none of these tensors.
    if torch._C._are_functorch_transforms_active():
        raise RuntimeError(f"{step.name}: cupyops.torch cannot run inside a torch.func transform")
    results: tuple[Any, ...] = CupyopsFunction.apply(step, earlier, *tensors)
    return results


def _check_each(function: str, name: str, tensors: Tensors) -> None:
    for tensor in tensors:
        if tensor is not None:
            check_readable(function, name, tensor)


def _wanted(tensors: Tensors) -> list[bool]:
    enabled = torch.is_grad_enabled()
    return [enabled and tensor is not None and tensor.requires_grad for tensor in tensors]


def _addresses(tensors: Tensors) -> list[int | None]:
    return [None if tensor is None else tensor.data_ptr() for tensor in tensors]


def _operands(tensors: Tensors, wanted: list[bool]) -> list[Any]:
    arrays = [None if tensor is None else sharing.to_array(tensor) for tensor in tensors]
    return [Variable(x) if needed else x for x, needed in zip(arrays, wanted, strict=True)]


def _take(output: Any) -> torch.Tensor | None:
    """Move an output's memory to a tensor. The trace needs only its place in the graph."""
    if not isinstance(output, Variable):
        return None if output is None else sharing.to_tensor(output)
    array, xp = output.array, namespace(output.array)
    output.array = xp.broadcast_to(xp.empty((), array.dtype), array.shape)
    return sharing.to_tensor(array)
