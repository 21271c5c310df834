"""Calling a public function of `cupyops` on tensors.

The function itself checks the arguments and chooses the primitives, as it does for arrays. Each
primitive then goes to PyTorch as an operator.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from cupyops.core.settings import Settings, config
from cupyops.functions.operators import OPERATORS
from cupyops.torch import library, rehearsal, suppression, tracers
from cupyops.torch.arguments import prepared
from cupyops.torch.calls import Caller
from cupyops.torch.derivatives import DirectCaller
from cupyops.torch.operands import Operand

_Function = TypeVar("_Function", bound=Callable[..., Any])
_FUNCTIONS = {name: operator.function for name, operator in OPERATORS.items()}
_PARAMETERS = {name: tuple(inspect.signature(f).parameters) for name, f in _FUNCTIONS.items()}
_FUNCTIONS.update(nms=suppression.suppress, batched_nms=suppression.suppress)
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
    if torch.compiler.is_dynamo_compiling():
        options = [arguments[index] for index in _OPTIONS[function]]
        if not _holds_array(options):
            return _run_as_one_node(function, settings, *arguments)
    return _run_outside_dynamo(function, settings, arguments)


def _holds_array(option: object) -> bool:
    if isinstance(option, (list, tuple)):
        return any(_holds_array(item) for item in option)
    return isinstance(option, (torch.Tensor, np.ndarray, np.generic))


def _run(
    function: str, settings: Sequence[Any], given: Sequence[Any], in_graph: bool = False
) -> Any:
    if not (is_unwatched := tracers.is_unwatched()):
        tracers.check_untraced(function)
    roles = OPERATORS[function].operands
    named = dict(zip(_PARAMETERS[function], given, strict=True))
    arguments, are_plain = prepared(function, roles, named)
    # A compiled graph enters forward mode with no sign that a direct caller would see.
    if is_unwatched and are_plain and not in_graph:
        caller: Caller = DirectCaller(function, Settings(*settings))
    else:
        caller = Caller(function, Settings(*settings), rehearsal.sketched(arguments))
    for name in roles:
        arguments[name] = _dressed(arguments[name], caller)
    results = _FUNCTIONS[function](**arguments)
    y, *indices = [x.tensor for x in (results if isinstance(results, tuple) else (results,))]
    first_name, first_role = next(iter(roles.items()))
    if first_role.gradient == "computed" and y.dtype != named[first_name].dtype:
        y = y.to(named[first_name].dtype)
    return (y, *indices) if indices else y


def _dressed(operand: Any, caller: Caller) -> Any:
    if isinstance(operand, list):
        return [Operand(item, caller) for item in operand]
    return None if operand is None else Operand(operand, caller)


_run_outside_dynamo = tracers.uncompiled(
    _run, "cupyops.torch must read a size or scale that is a tensor or array: pass Python numbers"
)


def _run_as_one_node(function: str, settings: Sequence[Any], *arguments: Any) -> Any:
    """Go into Dynamo's graph unopened. The tracers after it see the operators within."""
    return _run_outside_dynamo(function, settings, arguments, in_graph=True)


torch.compiler.allow_in_graph(_run_as_one_node)
