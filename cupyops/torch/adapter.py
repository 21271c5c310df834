"""Turning an operator on arrays into one on tensors."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from cupyops.autograd import Variable
from cupyops.core.arrays import type_name
from cupyops.core.roles import Roles
from cupyops.functions.operators import OPERATORS
from cupyops.torch import bridge, sharing, tracers
from cupyops.torch.readability import check_readable, resolved

_Function = TypeVar("_Function", bound=Callable[..., Any])
_NARROW_DTYPES = frozenset({torch.float16, torch.bfloat16})
_AUTOCAST_DTYPES = _NARROW_DTYPES | {torch.float32}


def adapt(operator: Callable[..., Any]) -> Callable[..., Any]:
    """Make the tensor version of an operator, with the same name and arguments."""
    parameters = inspect.signature(operator).parameters
    signature = inspect.Signature([p.replace(annotation=p.empty) for p in parameters.values()])
    roles = OPERATORS[operator.__name__].operands.values()
    switches = {r.updated_if: parameters[r.updated_if].default for r in roles if r.updated_if}

    def adapted(*args: Any, **kwargs: Any) -> Any:
        try:
            arguments = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{operator.__name__}: {error}") from None
        return _call(operator, switches | arguments)

    adapted.__name__ = adapted.__qualname__ = operator.__name__
    adapted.__module__ = "cupyops.torch"
    adapted.__doc__ = f"Do as `cupyops.{operator.__name__}` does, on PyTorch tensors."
    vars(adapted).update(
        __signature__=signature,
        __prepare_scriptable__=lambda: tracers.refuse(operator.__name__, "torch.jit.script"),
    )
    return tracers.uncompiled(adapted)


def offered(function: _Function) -> _Function:
    """Mark a public function of `cupyops.torch`, which pickles under that module's name."""
    function.__module__ = "cupyops.torch"
    vars(function)["__prepare_scriptable__"] = lambda: tracers.refuse(
        function.__name__, "torch.jit.script"
    )
    return function


@tracers.uncompiled
def call(operator: Callable[..., Any], *arguments: Any) -> Any:
    """Apply an operator of `cupyops` to tensors. It takes every argument, in order."""
    names = inspect.signature(operator).parameters
    return _call(operator, dict(zip(names, arguments, strict=True)))


def _call(operator: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    function = operator.__name__
    roles = OPERATORS[function].operands
    tracers.check_untraced(function)
    tensors: dict[str, torch.Tensor] = {}
    lists: dict[str, list[str]] = {}
    options: dict[str, Any] = {}
    data: list[str] = []
    for name, value in arguments.items():
        role = roles.get(name)
        if role is None or (value is None and role.optional):
            options[name] = _plain(function, name, value)
        elif role.listed and isinstance(value, list | tuple):
            lists[name] = [f"{name}[{index}]" for index in range(len(value))]
            for key, item in zip(lists[name], value, strict=True):
                tensors[key] = _check_tensor(function, key, item).detach()
        else:
            tensor = _check_tensor(function, name, value)
            if role.gradient == "refused" and tensor.requires_grad and torch.is_grad_enabled():
                raise ValueError(
                    f"{function}: expected {name} to require no gradient, since the result has "
                    f"none, got a tensor that requires one; pass {name}.detach()"
                )
            tensors[name] = tensor.detach() if role.gradient == "ignored" else tensor
            if role.gradient == "computed":
                data.append(name)
    sharing.check_same_device(function, tensors)
    keys = list(tensors)
    updated = _set_statistics_aside(function, roles, tensors, options)

    def on_arrays(*operands: Any) -> Any:
        named = dict(zip(keys, operands, strict=True))
        listed = {name: [named.pop(key) for key in items] for name, items in lists.items()}
        if not updated:
            y = operator(**named, **listed, **options)
            # Backward reads a fused activation's result, which the user may change in place.
            return y * 1 if options.get("activation") and isinstance(y, Variable) else y
        # Backward may call this again, and must not update anything a second time.
        copies = {name: named[name].copy() for name in updated}
        return operator(**named | copies, **listed, **options), *copies.values()

    on_arrays.__name__ = function
    data = [n for n in data if not (roles[n].wide and _may_differ(tensors[n], tensors[data[0]]))]
    y, *indices = bridge.run(on_arrays, _computable(function, tensors, data))
    for statistic in updated.values():
        statistic.detach().copy_(indices.pop(0).detach())
    if data:
        y = y.to(tensors[data[0]].dtype)
    return (y, *indices) if indices else y


def _set_statistics_aside(
    function: str, roles: Roles, tensors: dict[str, torch.Tensor], options: dict[str, Any]
) -> dict[str, torch.Tensor]:
    """Put copies in the place of running statistics, and give those that this call updates.

    PyTorch refuses a backward pass if a tensor has changed since its forward pass, and these may.
    """
    updated = {}
    for name, role in roles.items():
        if role.updated_if is None or name not in tensors:
            continue
        tensor = tensors[name]
        if options[role.updated_if]:
            if 0 in tensor.stride() and tensor.numel() > 1:
                came = "an expanded one"
            elif tensor.is_inference() and not torch.is_inference_mode_enabled():
                came = "an inference tensor, outside inference mode"
            else:
                came = None
            if came:
                raise ValueError(
                    f"{function}: expected {name} to be a tensor that can be updated in place, "
                    f"got {came}"
                )
            updated[name] = tensor
        tensors[name] = resolved(tensor).clone()
    return updated


def _may_differ(wide: torch.Tensor, first: torch.Tensor) -> bool:
    """Tell whether a `wide` operand keeps a dtype of its own beside the first."""
    if not first.is_floating_point():
        return True
    return first.dtype in _NARROW_DTYPES and wide.dtype == torch.float32


def _computable(
    function: str, tensors: dict[str, torch.Tensor], data: list[str]
) -> list[torch.Tensor]:
    """Convert bfloat16, and the mixed dtypes that autocast brings to the `data`, to float32."""
    dtypes = {tensors[name].dtype for name in data}
    mixed = len(dtypes) > 1
    if mixed:
        first = tensors[data[0]]
        if not (dtypes <= _AUTOCAST_DTYPES and torch.is_autocast_enabled(first.device.type)):
            name = next(name for name in data if tensors[name].dtype != first.dtype)
            raise TypeError(
                f"{function}: expected {name} to have the dtype of {data[0]}, {first.dtype}, "
                f"got {tensors[name].dtype}"
            )
    return [
        tensor.float() if tensor.dtype == torch.bfloat16 or (mixed and name in data) else tensor
        for name, tensor in tensors.items()
    ]


def _check_tensor(function: str, name: str, value: object) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        tracers.check_not_proxy(function, value)
        raise TypeError(f"{function}: expected {name} to be a torch.Tensor, got {type_name(value)}")
    check_readable(function, name, value)
    return value


def _plain(function: str, name: str, option: Any) -> Any:
    """Turn the tensors in a size or a scale into numbers."""
    if isinstance(option, list | tuple):
        return tuple([_plain(function, name, item) for item in option])
    if isinstance(option, torch.Tensor):
        check_readable(function, name, option)
        return resolved(option).tolist()
    tracers.check_not_proxy(function, option)
    return option
