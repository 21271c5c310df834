"""Calling a public function of `cupyops` on tensors.

The function itself checks the arguments and chooses the primitives, as it does for arrays. Each
primitive then goes to PyTorch as an operator.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from cupyops.core.arrays import type_name
from cupyops.core.roles import Role
from cupyops.core.settings import Settings, config
from cupyops.functions.operators import OPERATORS
from cupyops.torch import library, sharing, suppression, tracers
from cupyops.torch.calls import Caller
from cupyops.torch.derivatives import refuse_derivative
from cupyops.torch.operands import Operand
from cupyops.torch.readability import check_readable, has_values

_Function = TypeVar("_Function", bound=Callable[..., Any])
_NARROW_DTYPES = frozenset({torch.float16, torch.bfloat16})
_AUTOCAST_DTYPES = _NARROW_DTYPES | {torch.float32}
_STAND_INS: dict[str, Callable[..., Any]] = dict.fromkeys(
    ("nms", "batched_nms"), suppression.suppress
)
_PARAMETERS = {
    name: tuple(inspect.signature(operator.function).parameters)
    for name, operator in OPERATORS.items()
}
# The positions of the arguments that are no operands.
_OPTIONS = {
    function: tuple(i for i, name in enumerate(names) if name not in OPERATORS[function].operands)
    for function, names in _PARAMETERS.items()
}

library.register()


def offered(function: _Function) -> _Function:
    """Mark a public function of `cupyops.torch`, which pickles under that module's name."""
    function.__module__ = "cupyops.torch"
    vars(function)["__prepare_scriptable__"] = lambda: tracers.refuse(
        function.__name__, "torch.jit.script"
    )
    return function


def call(operator: Callable[..., Any], *arguments: Any) -> Any:
    """Apply an operator of `cupyops` to tensors. It takes every argument, in order."""
    # Dynamo traces this much, so it compiles again when a setting changes.
    function = operator.__name__
    settings = config.check_values, config.deterministic, config.winograd, config.memory_format
    if not torch.compiler.is_dynamo_compiling():
        return _run(function, settings, *arguments)
    if _holds_array([arguments[index] for index in _OPTIONS[function]]):
        return _run(function, settings, *arguments)  # Reading a size's values breaks the graph.
    return _run_in_graph(function, settings, *arguments)


def _holds_array(option: object) -> bool:
    if isinstance(option, (list, tuple)):
        return any(_holds_array(item) for item in option)
    return isinstance(option, (torch.Tensor, np.ndarray, np.generic))


def _run_in_graph(function: str, settings: Sequence[Any], *arguments: Any) -> Any:
    """Be one node to Dynamo. The tracers after it see the operators within."""
    return _run(function, settings, *arguments)


torch.compiler.allow_in_graph(_run_in_graph)


@tracers.uncompiled
def _run(function: str, settings: Sequence[Any], *arguments: Any) -> Any:
    tracers.check_untraced(function)
    roles, caller = OPERATORS[function].operands, Caller(function, Settings(*settings))
    named = dict(zip(_PARAMETERS[function], arguments, strict=True))
    tensors: dict[str, torch.Tensor] = {}
    for name, value in named.items():
        role = roles.get(name)
        if role is None or (value is None and role.optional):
            named[name] = _plain(function, name, value)
        elif role.listed and isinstance(value, list | tuple):
            items = {f"{name}[{index}]": item for index, item in enumerate(value)}
            items = {key: _checked(function, key, role, item) for key, item in items.items()}
            named[name] = [Operand(item, caller) for item in items.values()]
            tensors |= items
        else:
            tensors[name] = _checked(function, name, role, value)
    sharing.check_same_device(function, tensors)
    data = {n: x for n, x in tensors.items() if n in roles and roles[n].gradient == "computed"}
    for name, tensor in (tensors | _in_one_dtype(function, data)).items():
        if name in roles:
            switch = roles[name].updated_if
            if switch and not named[switch] and torch.is_grad_enabled():
                tensor = (
                    tensor.clone()
                )  # A training step may update it before this call's backward.
            named[name] = Operand(tensor, caller)
    results = _STAND_INS.get(function, OPERATORS[function].function)(**named)
    y, *indices = [x.tensor for x in (results if isinstance(results, tuple) else (results,))]
    if data and y.dtype != (dtype := next(iter(data.values())).dtype):
        y = y.to(dtype)
    return (y, *indices) if indices else y


def _checked(function: str, name: str, role: Role, value: object) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        tracers.check_not_proxy(function, value)
        raise TypeError(f"{function}: expected {name} to be a torch.Tensor, got {type_name(value)}")
    check_readable(function, name, value)
    if role.gradient == "computed" or not value.requires_grad:
        return value
    if role.gradient == "refused" and torch.is_grad_enabled():
        refuse_derivative(function, name)
    return value.detach()


def _in_one_dtype(function: str, data: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Convert the mixed dtypes that autocast brings to float32, and refuse any other mix."""
    if len({x.dtype for x in data.values()}) <= 1:
        return {}
    roles, (first_name, first) = OPERATORS[function].operands, next(iter(data.items()))
    alike = {n: x for n, x in data.items() if not (roles[n].wide and _may_differ(x, first))}
    others = [name for name, x in alike.items() if x.dtype != first.dtype]
    if not others:
        return {}
    dtypes = {x.dtype for x in alike.values()}
    if (
        dtypes <= _AUTOCAST_DTYPES
        and not first.is_meta
        and torch.is_autocast_enabled(first.device.type)
    ):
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
    """Turn the tensors in a size or a scale into numbers. Only an int may stay symbolic."""
    if option is None or isinstance(option, int | float | str):
        return option
    if isinstance(option, list | tuple):
        return tuple([_plain(function, name, item) for item in option])
    if isinstance(option, torch.SymFloat | torch.SymBool):
        return float(option) if isinstance(option, torch.SymFloat) else bool(option)
    if isinstance(option, torch.Tensor):
        check_readable(function, name, option)
        if not has_values(option):
            raise TypeError(
                f"{function}: expected {name} to have values that cupyops can read now, got a "
                f"{type_name(option)} that is traced, transformed or meta; pass Python numbers"
            )
        return option.detach().clone().tolist()
    tracers.check_not_proxy(function, option)
    return option
