"""Checking the tensors that a function was given, and bringing them to dtypes that kernels take."""

from typing import Any

import numpy as np
import torch

from cupyops.core.arrays import type_name
from cupyops.core.roles import Role, Roles
from cupyops.torch import sharing, tracers
from cupyops.torch.derivatives import refuse_derivative
from cupyops.torch.readability import check_readable, is_plain, numbers_in

_SCALARS = frozenset({int, float, bool, str, type(None)})
_NARROW_DTYPES = frozenset({torch.float16, torch.bfloat16})
_AUTOCAST_DTYPES = _NARROW_DTYPES | {torch.float32}


def prepared(function: str, roles: Roles, given: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """Give each operand as a tensor or a list of tensors, and each option as plain values.

    Also tell whether every tensor `is_plain`.
    """
    arguments: dict[str, Any] = {}
    tensors: dict[str, torch.Tensor] = {}
    for name, value in given.items():
        role = roles.get(name)
        if role is None or (value is None and role.optional):
            arguments[name] = value if type(value) in _SCALARS else _plain(function, name, value)
        elif role.listed and isinstance(value, list | tuple):
            items = {f"{name}[{index}]": item for index, item in enumerate(value)}
            arguments[name] = [_operand(function, key, role, item) for key, item in items.items()]
            tensors |= items
        else:
            arguments[name] = tensors[name] = _operand(function, name, role, value)
    are_plain = all(map(is_plain, tensors.values()))
    if not are_plain:
        for name, tensor in tensors.items():
            check_readable(function, name, tensor)
    sharing.check_same_device(function, tensors)
    if len({tensor.dtype for tensor in tensors.values()}) > 1:
        arguments |= _in_one_dtype(function, roles, tensors)
    for name, role in roles.items():
        is_frozen = role.updated_if and name in tensors and not arguments[role.updated_if]
        if is_frozen and torch.is_grad_enabled():
            # A training step may update this statistic before the call's backward runs.
            arguments[name] = arguments[name].clone()
    return arguments, are_plain


def _operand(function: str, name: str, role: Role, value: object) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        tracers.check_not_proxy(function, value)
        raise TypeError(f"{function}: expected {name} to be a torch.Tensor, got {type_name(value)}")
    if role.gradient == "computed" or not value.requires_grad:
        return value
    check_readable(function, name, value)  # One that has no values cannot even be detached.
    if role.gradient == "refused" and torch.is_grad_enabled():
        refuse_derivative(function, name)
    return value.detach()


def _in_one_dtype(function: str, roles: Roles, tensors: dict[str, Any]) -> dict[str, torch.Tensor]:
    """Convert the mixed dtypes that autocast brings to float32, and refuse any other mix."""
    data = {n: x for n, x in tensors.items() if n in roles and roles[n].gradient == "computed"}
    if len(data) < 2:
        return {}
    first_name, first = next(iter(data.items()))
    alike = {n: x for n, x in data.items() if not (roles[n].wide and _may_differ(x, first))}
    others = [name for name, x in alike.items() if x.dtype != first.dtype]
    if not others:
        return {}
    autocasts = not first.is_meta and torch.is_autocast_enabled(first.device.type)
    if autocasts and {x.dtype for x in alike.values()} <= _AUTOCAST_DTYPES:
        return {name: x.float() for name, x in alike.items()}
    raise TypeError(
        f"{function}: expected {others[0]} to have the dtype of {first_name}, {first.dtype}, "
        f"got {data[others[0]].dtype}"
    )


def _may_differ(wide: torch.Tensor, first: torch.Tensor) -> bool:
    """Tell whether a `wide` operand keeps a dtype of its own beside the first."""
    if not first.is_floating_point():
        return True
    return first.dtype in _NARROW_DTYPES and wide.dtype == torch.float32


def _plain(function: str, name: str, option: Any) -> Any:
    """Turn an option into Python's own values and tuples. Only an int may stay symbolic."""
    if type(option) in _SCALARS:
        return option
    if isinstance(option, list | tuple):
        return tuple([_plain(function, name, item) for item in option])
    if isinstance(option, torch.SymFloat | torch.SymBool):
        return float(option) if isinstance(option, torch.SymFloat) else bool(option)
    if isinstance(option, torch.Tensor):
        return _plain(function, name, numbers_in(function, name, option))
    if isinstance(option, np.ndarray | np.generic) and option.dtype.kind in "fiubU":
        values = option.tolist()
        return _plain(function, name, values) if isinstance(values, list) else values
    tracers.check_not_proxy(function, option)
    return option
