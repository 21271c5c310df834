"""Keeping Dynamo out of our NumPy code, and telling who follows the operators."""

import inspect
from collections.abc import Callable
from typing import Any, NoReturn

import torch

_MODES = torch._C._TorchDispatchModeKey
_KEYS = torch._C.DispatchKey
_USUAL_KEYS = torch._C.DispatchKeySet(_KEYS.BackendSelect).add(_KEYS.ADInplaceOrView).raw_repr()
_TAKES_REASON = "reason" in inspect.signature(torch.compiler.disable).parameters


def uncompiled(function: Callable[..., Any], reason: str | None = None) -> Callable[..., Any]:
    """Hide a function from `torch.compile`, which would trace its NumPy calls and rewrite them."""
    options: dict[str, Any] = {"reason": reason} if _TAKES_REASON else {}
    hidden: Callable[..., Any] = torch.compiler.disable(function, **options)
    return hidden


def is_tracing() -> bool:
    """Tell whether ``make_fx``, export or a fake mode is following this thread's operations."""
    # Export traces ahead of the dispatcher, with a mode that is not on the usual stack.
    ahead = torch._C._dispatch_tls_is_dispatch_key_included(_KEYS.PreDispatch)
    return ahead or any(map(torch._C._get_dispatch_mode, (_MODES.PROXY, _MODES.FAKE)))


def is_unwatched() -> bool:
    """Tell whether no mode, transform, tracer or profiler is following this thread's operators."""
    return not (
        torch._C._dispatch_tls_local_include_set().raw_repr() & ~_USUAL_KEYS
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._autograd._profiler_enabled()
    )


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
