"""The arguments of the checks, and moving their arrays between dtypes and devices."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cupyops.autograd import Variable, unwrap
from cupyops.core.arguments import flag, is_sequence
from cupyops.core.arrays import Array, namespace, native_dtype, on_device, to_host, type_name
from cupyops.core.dtypes import FLOAT32, FLOAT64, DType

HostArray: TypeAlias = np.ndarray[Any, Any]

_STEPS = {FLOAT64: 1e-6, FLOAT32: 3e-3}
_TOLERANCES = {8: (1e-6, 1e-5), 4: (1e-5, 1e-4), 2: (1e-4, 5e-3)}  # atol and rtol, by itemsize


class Precision(NamedTuple):
    """How a check computes, and what it allows.

    Differences are taken in `dtype`. Backward runs in float64 if `widens`, and otherwise in the
    inputs' own dtypes, which round by `rounding`.
    """

    dtype: DType
    widens: bool
    rounding: float
    eps: float
    atol: float
    rtol: float


def parse_precision(
    caller: str, xs: list[Array], dtype: Any, eps: Any, atol: Any, rtol: Any
) -> Precision:
    """Fill in what was left as None."""
    wide = FLOAT64 if dtype is None else np.dtype(dtype)
    if wide not in _STEPS:
        raise ValueError(f"{caller}: expected dtype to be None, float64 or float32, got {wide}")
    own = [native_dtype(x) for x in xs if is_float(x) and dtype is not None]
    narrowest = min([wide, *own], key=lambda each: each.itemsize)
    absolute, relative = _TOLERANCES[narrowest.itemsize]
    for name, tolerance in ("atol", atol), ("rtol", rtol):
        if tolerance is not None and not tolerance >= 0:
            raise ValueError(f"{caller}: expected {name} to be zero or more, got {tolerance}")
    return Precision(
        wide,
        dtype is None,
        float(np.finfo(narrowest).eps),
        check_step(caller, _STEPS[wide] if eps is None else eps),
        absolute if atol is None else atol,
        relative if rtol is None else rtol,
    )


def parse_params(caller: str, params: Any) -> list[Variable]:
    """Take one Variable, or any iterable of them."""
    several = isinstance(params, Iterable) and not hasattr(params, "shape")
    found: list[Any] = list(params) if several else [params]
    for index, param in enumerate(found):
        if not isinstance(param, Variable):
            raise TypeError(
                f"{caller}: expected params[{index}] to be a Variable, got {type_name(param)}"
            )
    return found


def parse_no_grads(caller: str, no_grads: object, count: int) -> list[bool]:
    """Say, for each input, whether to skip it."""
    if no_grads is None:
        return [False] * count
    if not is_sequence(no_grads) or len(no_grads) != count:
        raise ValueError(
            f"{caller}: expected no_grads to hold a bool for each of {count} inputs, "
            f"got {no_grads!r}"
        )
    return [flag(caller, f"no_grads[{index}]", skip) for index, skip in enumerate(no_grads)]


def check_step(caller: str, eps: float) -> float:
    """Return the length of a step, which must be one."""
    if not 0 < eps < math.inf:
        raise ValueError(f"{caller}: expected eps to be positive and finite, got {eps}")
    return eps


def check_upstream(caller: str, argument: str, gys: list[Any], ys: list[Any]) -> None:
    """Raise unless there is a gradient, or None, in the shape of each output."""
    if len(gys) != len(ys):
        raise ValueError(
            f"{caller}: expected {argument} to hold {len(ys)} gradients, got {len(gys)}"
        )
    for index, (gy, y) in enumerate(zip(gys, ys, strict=True)):
        if gy is not None and y is not None and gy.shape != y.shape:
            raise ValueError(
                f"{caller}: expected {argument}[{index}] to have shape {y.shape}, got {gy.shape}"
            )


def arrays_in(caller: str, argument: str, values: Any) -> list[Array]:
    """Check one array or several, any of which may be None."""
    return [x if x is None else unwrap(caller, **{argument: x})[0] for x in as_list(values)]


def copies(xs: list[Array], dtype: DType | None) -> list[Array]:
    """Copy the floating-point arrays, to `dtype` if there is one."""
    return [put(fetch(x), x, dtype) if is_float(x) else x for x in xs]


def as_list(values: Any) -> list[Any]:
    """List one value or several."""
    return list(values) if isinstance(values, tuple | list) else [values]


def is_float(value: Any) -> bool:
    """Tell whether a value is a floating-point array or Variable, and not None."""
    return value is not None and _array(value).dtype.kind == "f"


def fetch(value: Any) -> HostArray:
    """Copy an array or a Variable to the host, as float64."""
    return np.array(to_host(_array(value)), np.float64, order="C")


def put(values: HostArray, like: Any, dtype: DType | None = None) -> Array:
    """Bring values to the device of an array or a Variable and, by default, to its dtype."""
    array = _array(like)
    with on_device(array):
        return namespace(array).asarray(values, native_dtype(array) if dtype is None else dtype)


def _array(value: Any) -> Array:
    return unwrap("gradient_check", output=value)[0]
