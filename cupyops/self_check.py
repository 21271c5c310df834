"""Holding each operator to the cases in its family's `known_answers.py`."""

from collections.abc import Callable, Iterator
from importlib import import_module, util
from types import ModuleType
from typing import Any

import numpy as np

from cupyops.autograd import Variable
from cupyops.core.arrays import Array, to_host
from cupyops.functions.known_answers import Case, data
from cupyops.functions.operators import OPERATORS
from cupyops.gradient_check import check_backward

_TOLERANCES = {np.float64: 1e-12, np.float32: 1e-5, np.float16: 2e-3}


def cases() -> Iterator[Case]:
    """Give the cases of every family that has them."""
    for family in sorted({operator.family for operator in OPERATORS.values()}):
        if util.find_spec(module := f"cupyops.functions.{family}.known_answers"):
            yield from import_module(module).cases()


def check(case: Case, xp: ModuleType) -> None:
    """Raise unless the result and its derivatives are right on `xp`, which is NumPy or CuPy.

    Two derivatives are held to finite differences, and narrower dtypes' gradients to float64's.
    """
    declared, inputs, others = OPERATORS[case.operator], {}, {}
    for name, value in case.arguments.items():
        role = declared.operands.get(name)
        if role and role.gradient == "computed":
            inputs[name] = value
        else:
            others[name] = xp.asarray(value) if role and value is not None else value

    def operator(*arrays: Any) -> Any:
        return declared.function(**dict(zip(inputs, arrays, strict=True)), **others)

    def inputs_in(dtype: Any) -> list[Array]:
        return [xp.asarray(x.astype(dtype)) for x in inputs.values()]

    if not inputs:
        _compare("the result", operator(), case.expected, _TOLERANCES[np.float64])
        return
    check_backward(operator, inputs_in(np.float64), order=2)
    exact = _gradients(operator, inputs_in(np.float64), xp)
    for dtype, tolerance in _TOLERANCES.items():
        arrays = inputs_in(dtype)
        _compare(f"the {dtype.__name__} result", operator(*arrays), case.expected, tolerance)
        for found, expected in zip(_gradients(operator, arrays, xp), exact, strict=True):
            _compare(f"a {dtype.__name__} gradient", found, to_host(expected), tolerance)


def _gradients(operator: Callable[..., Any], arrays: list[Array], xp: ModuleType) -> list[Array]:
    inputs = [Variable(x) for x in arrays]
    y = operator(*inputs)
    y.grad = xp.asarray(data(*y.shape).astype(arrays[0].dtype))
    y.backward()
    return [x.grad for x in inputs]


def _compare(what: str, found: Array, expected: Array, tolerance: float) -> None:
    if found.shape != expected.shape:
        raise AssertionError(f"{what} has shape {found.shape}, not {expected.shape}")
    error = np.linalg.norm(to_host(found) - expected) / (np.linalg.norm(expected) or 1)
    if not error <= tolerance:
        raise AssertionError(f"{what} has a relative error of {error:.1e}, over {tolerance:.0e}")
