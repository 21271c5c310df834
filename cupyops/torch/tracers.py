"""Keeping Dynamo out of our NumPy code, and refusing the tracers that go round the dispatcher."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Hide a function from `torch.compile`, which would trace its NumPy calls and rewrite them."""
    hidden: Callable[..., Any] = torch.compiler.disable(function)
    return hidden


def check_untraced(function: str) -> None:
    """Raise a RuntimeError under TorchScript's tracer, which would take sizes for tensors."""
    if torch._C._get_tracing_state() is not None:
        refuse(function, "torch.jit.trace or torch.onnx.export")


def check_not_proxy(function: str, argument: object) -> None:
    """Raise a RuntimeError for a placeholder of `torch.fx`, the only sign of that tracer."""
    if isinstance(argument, torch.fx.Proxy):
        refuse(function, "torch.fx")


def refuse(function: str, tracer: str) -> NoReturn:
    """Raise the RuntimeError for an operator that a tracer has reached."""
    raise RuntimeError(
        f"{function}: cupyops.torch cannot be traced by {tracer}; "
        "use torch.export, torch.compile or make_fx"
    )
