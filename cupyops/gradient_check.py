"""Checking derivatives of any order against float64 finite differences."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cupyops.autograd import Variable, grad, unwrap
from cupyops.core.arrays import Array, namespace, on_device
from cupyops.core.settings import force_backprop_mode

__all__ = ["check_backward", "check_double_backward", "numerical_grad"]

_Function: TypeAlias = Callable[..., Any]
_HostArray: TypeAlias = np.ndarray[Any, Any]
_DIRECTIONS = 3
_ROUNDING = 4 * float(np.finfo(np.float64).eps)


class _Tolerance(NamedTuple):
    eps: float
    atol: float
    rtol: float


def numerical_grad(
    f: _Function, inputs: Array | Sequence[Array], grad_outputs: Any, eps: float = 1e-6
) -> list[Array | None]:
    """Estimate the gradient of ``sum(f(*inputs) * grad_outputs)``, with two calls per element.

    Parameters
    ----------
    f : callable
        Takes arrays, the floating-point ones as float64 copies, and gives one output or a tuple.
    inputs : array or sequence of arrays
    grad_outputs : array or sequence of arrays
        One for each output, in its shape. None leaves an output out.
    eps : float
        The step of the central differences.

    Returns
    -------
    list of array or None
        A float64 array for each floating-point input, on its device, and None for any other.

    Examples
    --------
    >>> from cupyops.gradient_check import numerical_grad
    >>> numerical_grad(lambda x: x**2, [np.array([1.0, 3.0])], [np.ones(2)])[0].round(6)
    array([2., 6.])
    """
    _check_step("numerical_grad", eps)
    xs = _copies("numerical_grad", "inputs", inputs)
    gys = _copies("numerical_grad", "grad_outputs", grad_outputs)
    _check_upstream("numerical_grad", "grad_outputs", gys, _as_list(f(*xs)))
    gradients: list[Array | None] = [None] * len(xs)
    for index, x in enumerate(xs):
        if _is_float(x):
            gradient, step = np.zeros(x.shape), np.zeros(x.shape)
            for element in np.ndindex(x.shape):
                step[element] = eps
                gradient[element] = _change(f, xs, gys, index, step)[0] / (2 * eps)
                step[element] = 0
            gradients[index] = _put(gradient, x)
    return gradients


def check_backward(
    func: _Function,
    x_data: Array | Sequence[Array],
    y_grad: Any = None,
    *,
    order: int = 1,
    eps: float = 1e-6,
    atol: float = 1e-6,
    rtol: float = 1e-5,
) -> None:
    """Check every derivative up to `order`, along a few seeded random directions per input.

    Parameters
    ----------
    func : callable
        Gives one output or a tuple. It gets each floating-point input as a Variable that holds a
        float64 copy, and any other as it came. Outputs that are not floating-point are left out.
    x_data : array or sequence of arrays
        The point to check at. Keep it away from kinks, such as ties in a maximum.
    y_grad : array or sequence of arrays, optional
        The upstream gradient of each output. The default is random.
    order : int
        Each order differentiates the last one's gradients, in its inputs and upstream gradients.
    eps : float
        The length of the central differences' step.
    atol, rtol : float
        The error allowed in a slope is ``atol + rtol * largest slope``, plus float64's rounding.

    Raises
    ------
    AssertionError
        It says which input's gradient is missing, or is wrong and by how much.

    Examples
    --------
    >>> from cupyops.gradient_check import check_backward
    >>> check_backward(lambda x, y: cupyops.tanh(x * y), (np.ones(3), np.ones(3)), order=3)
    """
    if isinstance(order, bool) or not isinstance(order, int | np.integer):
        raise TypeError(f"check_backward: expected order to be an int, got {order!r}")
    if order < 1:
        raise ValueError(f"check_backward: expected order to be at least 1, got {order}")
    upstream = [("y_grad", y_grad)] + [("", None)] * (order - 1)
    _check("check_backward", func, x_data, upstream, _Tolerance(eps, atol, rtol))


def check_double_backward(
    func: _Function,
    x_data: Array | Sequence[Array],
    y_grad: Any = None,
    x_grad_grad: Any = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-6,
    rtol: float = 1e-5,
) -> None:
    """Do as `check_backward` with ``order=2``, given the upstream gradient of each input's too.

    Examples
    --------
    >>> from cupyops.gradient_check import check_double_backward
    >>> check_double_backward(cupyops.sigmoid, np.array([-1.0, 2.0]))
    """
    upstream = [("y_grad", y_grad), ("x_grad_grad", x_grad_grad)]
    _check("check_double_backward", func, x_data, upstream, _Tolerance(eps, atol, rtol))


def _check(
    caller: str, f: _Function, x_data: Any, upstream: list[tuple[str, Any]], tolerance: _Tolerance
) -> None:
    """Check one order for each named set of upstream gradients."""
    _check_step(caller, tolerance.eps)
    rng = np.random.default_rng(0)
    xs = _copies(caller, "x_data", x_data)
    if not any(map(_is_float, xs)):
        raise ValueError(f"{caller}: expected x_data to hold a floating-point array, got none")
    names = [f"input {index}" for index in range(len(xs))]
    for order, (argument, given) in enumerate(upstream, start=1):
        with force_backprop_mode():
            variables = _variables(xs)
            ys = _as_list(f(*variables))
            gys = _upstream(caller, argument, given, ys, rng)
            for index, gx in enumerate(_gradients(ys, variables, gys, differentiable=False)):
                if _is_float(xs[index]) and (
                    fault := _fault(f, xs, gys, index, gx, tolerance, rng)
                ):
                    raise AssertionError(
                        f"{caller}: at order {order}, the gradient of {names[index]} is {fault}"
                    )
        f, xs = _derivative(f, len(xs)), xs + gys
        names += [f"upstream gradient {index} of order {order}" for index in range(len(gys))]


def _fault(
    f: _Function,
    xs: list[Array],
    gys: list[Array],
    index: int,
    gx: Variable | None,
    tolerance: _Tolerance,
    rng: "np.random.Generator",
) -> str | None:
    """Say what is wrong with one input's gradient, if anything is."""
    x, (eps, atol, rtol) = _get(xs[index]), tolerance
    if x.size == 0:
        return None
    trials = []
    for _ in range(_DIRECTIONS):
        step = np.asarray(rng.standard_normal(x.shape))
        step *= eps / math.sqrt(np.sum(step**2))
        change, noise = _change(lambda *xs: f(*_variables(xs)), xs, gys, index, step)
        predicted = 0.0 if gx is None else float(np.sum(_get(gx) * step))
        trials.append((predicted / eps, change / (2 * eps), noise / eps))
    largest = max([abs(slope) for _, slope, _ in trials if math.isfinite(slope)], default=0)
    for analytic, numeric, noise in trials:
        error, allowed = abs(analytic - numeric), atol + rtol * largest + noise
        if not error <= allowed:
            found = (
                "missing:" if gx is None else f"wrong by {error:.3g}: it gives {analytic:.9g}, but"
            )
            return f"{found} finite differences give a slope of {numeric:.9g} ± {allowed:.1g}"
    return None


def _change(
    f: _Function, xs: list[Array], gys: list[Array], index: int, step: _HostArray
) -> tuple[float, float]:
    """Give the change of ``sum(f * gys)`` across ``xs[index] ± step``, and its rounding error."""
    ends = []
    for sign in (1, -1):
        moved = _put(_get(xs[index]) + sign * step, xs[index])
        ys = _as_list(f(*xs[:index], moved, *xs[index + 1 :]))
        ends.append([(_get(y), _get(gy)) for y, gy in zip(ys, gys, strict=True) if gy is not None])
    change = squares = 0.0
    for (after, gy), (before, _) in zip(*ends, strict=True):
        changed = after != before  # An empty window's maximum is -inf at both ends.
        after, before, gy = after[changed], before[changed], gy[changed]
        with np.errstate(all="ignore"):
            change += float(np.sum((after - before) * gy))
            squares += float(np.sum((after * gy) ** 2))
    return change, _ROUNDING * math.sqrt(squares) if math.isfinite(squares) else 0.0


def _derivative(f: _Function, count: int) -> _Function:
    """Turn `f`, of `count` inputs, into the map from those and upstream gradients to gradients."""

    def gradients(*arguments: Any) -> list[Variable | None]:
        xs, gys = arguments[:count], arguments[count:]
        return _gradients(_as_list(f(*xs)), xs, gys, differentiable=True)

    return gradients


def _gradients(
    ys: list[Any], xs: Sequence[Any], gys: Sequence[Any], differentiable: bool
) -> list[Variable | None]:
    used = [i for i, y in enumerate(ys) if isinstance(y, Variable) and gys[i] is not None]
    inputs = [x for x in xs if isinstance(x, Variable)]
    outputs, seeds = [ys[i] for i in used], [gys[i] for i in used]
    found = iter(grad(outputs, inputs, seeds, enable_double_backprop=differentiable))
    return [next(found) if isinstance(x, Variable) else None for x in xs]


def _upstream(
    caller: str, argument: str, given: Any, ys: list[Any], rng: "np.random.Generator"
) -> list[Array | None]:
    """Give each floating-point output an upstream gradient: the caller's, or a random one."""
    gys = [None] * len(ys) if given is None else _copies(caller, argument, given)
    floats = [index for index, y in enumerate(ys) if _is_float(y)]
    if len(gys) == len(floats):
        gys = [gys[floats.index(index)] if index in floats else None for index in range(len(ys))]
    _check_upstream(caller, argument, gys, ys)
    if argument == "y_grad" and not floats:
        raise ValueError(f"{caller}: expected func to give a floating-point output, got none")
    upstream: list[Array | None] = [None] * len(ys)
    for index in floats:
        (y,) = unwrap(caller, output=ys[index])
        if y.dtype.char != "d":
            raise TypeError(
                f"{caller}: expected output {index} to be float64 like the inputs, got {y.dtype}"
            )
        gy = rng.standard_normal(y.shape) if gys[index] is None else _get(gys[index])
        upstream[index] = _put(gy, y)
    return upstream


def _check_upstream(caller: str, argument: str, gys: list[Any], ys: list[Any]) -> None:
    if len(gys) != len(ys):
        raise ValueError(
            f"{caller}: expected {argument} to hold {len(ys)} gradients, got {len(gys)}"
        )
    for index, (gy, y) in enumerate(zip(gys, ys, strict=True)):
        if gy is not None and y is not None and gy.shape != y.shape:
            raise ValueError(
                f"{caller}: expected {argument}[{index}] to have shape {y.shape}, got {gy.shape}"
            )


def _check_step(caller: str, eps: float) -> None:
    if not 0 < eps < math.inf:
        raise ValueError(f"{caller}: expected eps to be positive and finite, got {eps}")


def _copies(caller: str, argument: str, values: Any) -> list[Array]:
    """Check one array or several, and copy the floating-point ones to float64."""
    arrays = [x if x is None else unwrap(caller, **{argument: x})[0] for x in _as_list(values)]
    return [_put(_get(x), x) if _is_float(x) else x for x in arrays]


def _variables(xs: Sequence[Array]) -> list[Any]:
    return [Variable(x) if _is_float(x) else x for x in xs]


def _as_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, tuple | list) else [values]


def _is_float(value: Any) -> bool:
    return value is not None and unwrap("gradient_check", output=value)[0].dtype.kind == "f"


def _get(value: Any) -> _HostArray:
    """Copy an array or a Variable to the host, as float64."""
    (array,) = unwrap("gradient_check", output=value)
    return np.array(array if isinstance(array, np.ndarray) else array.get(), np.float64, order="C")


def _put(array: _HostArray, like: Array) -> Array:
    with on_device(like):
        return namespace(like).asarray(array)
