"""Keeping the operators out of PyTorch's tracers.

A tracer sees none of our NumPy or CuPy work, so it would record an operator's result as a constant.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import torch

_TRACING_MODES = torch._C._TorchDispatchModeKey.PROXY, torch._C._TorchDispatchModeKey.FUNCTIONAL
_PRE_DISPATCH = torch._C.DispatchKey.PreDispatch
# Older versions take no reason, which is what names us when a graph break is not allowed.
_REASON = (
    {"reason": "the operators of cupyops.torch cannot be traced"}
    if "reason" in inspect.signature(torch.compiler.disable).parameters
    else {}
)

# Left to itself, `torch.compile` would trace into our NumPy calls and rewrite them.
uncompiled: Callable[[Callable[..., Any]], Callable[..., Any]] = partial(
    torch.compiler.disable, **_REASON
)


def check_untraced(function: str) -> None:
    """Raise a RuntimeError if a tracer is recording this thread's operations."""
    if torch._C._get_tracing_state() is not None:
        refuse(function, "torch.jit.trace or torch.onnx.export")
    # Export traces ahead of the dispatcher, with a mode that is not on the usual stack.
    pre_dispatch = torch._C._dispatch_tls_is_dispatch_key_included(_PRE_DISPATCH)
    if pre_dispatch or any(map(torch._C._get_dispatch_mode, _TRACING_MODES)):
        refuse(function, "make_fx, torch.export or AOTAutograd")


def check_not_proxy(function: str, argument: object) -> None:
    """Raise a RuntimeError for a placeholder of `torch.fx`, the only sign of that tracer."""
    if isinstance(argument, torch.fx.Proxy):
        refuse(function, "torch.fx")


def refuse(function: str, tracer: str) -> NoReturn:
    """Raise the RuntimeError for an operator that a tracer has reached."""
    raise RuntimeError(
        f"{function}: cupyops.torch cannot be traced by {tracer}, which would not see its work; "
        "call it outside the traced code, or use torch.compile, which breaks the graph around it"
    )
