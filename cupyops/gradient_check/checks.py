"""Holding each order of derivative to the finite differences of the one before."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cupyops.autograd import Variable, grad
from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOAT64
from cupyops.core.settings import force_backprop_mode
from cupyops.gradient_check.arguments import (
    HostArray,
    Precision,
    arrays_in,
    as_list,
    check_upstream,
    copies,
    fetch,
    is_float,
    parse_no_grads,
    parse_params,
    parse_precision,
    put,
)
from cupyops.gradient_check.differences import Function, difference

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_DIRECTIONS = 3
_TIES = ". Note that random float16 values often tie, and a tie in a maximum is a kink"


class _Slopes(NamedTuple):
    """One direction's slope from the gradient, and the rest as in a `Difference`."""

    analytic: float
    numeric: float
    noise: float
    hidden: float


def check_backward(
    func: Function,
    x_data: Array | Sequence[Array],
    y_grad: Any = None,
    *,
    params: Iterable[Variable] = (),
    no_grads: Sequence[bool] | None = None,
    dtype: DTypeLike | None = None,
    order: int = 1,
    eps: float | None = None,
    atol: float | None = None,
    rtol: float | None = None,
) -> None:
    """Check every derivative up to `order`, along a few seeded random directions per input.

    Parameters
    ----------
    func : callable
        Gives one output or a tuple. It gets each floating-point input as a Variable that holds a
        copy, and any other as it came. Outputs that are not floating-point are left out.
    x_data : array or sequence of arrays
        The point to check at. Keep it away from kinks, such as ties in a maximum.
    y_grad : array or sequence of arrays, optional
        The upstream gradient of each output. The default is random.
    params : iterable of Variable
        Variables that `func` closes over. They are checked as inputs are, and left as they were.
    no_grads : sequence of bool, optional
        For each input, whether to skip it.
    dtype : None, float64 or float32
        With None, everything runs in float64. Otherwise backward runs in each input's own dtype,
        which tests float32 and float16 kernels, and only the differences are taken in `dtype`.
    order : int
        Each order differentiates the last one's gradients, in its inputs and upstream gradients.
    eps : float, optional
        The length of the central differences' step: 1e-6 in float64, and 3e-3 in float32.
    atol, rtol : float, optional
        The error allowed in a slope is ``atol + rtol * largest slope``, plus rounding. They follow
        the narrowest dtype in use: 1e-6 and 1e-5 for float64, 1e-5 and 1e-4 for float32, and 1e-4
        and 5e-3 for float16.

    Raises
    ------
    AssertionError
        It says which gradient is missing, or is wrong and by how much.

    Examples
    --------
    >>> from cupyops.gradient_check import check_backward
    >>> check_backward(lambda x, y: cupyops.tanh(x * y), (np.ones(3), np.ones(3)), order=3)
    >>> x, w = np.ones((4, 3), "float32"), cupyops.Variable(np.ones((2, 3), "float32"))
    >>> check_backward(lambda x: cupyops.linear(x, w), x, params=[w], dtype=np.float64)
    """
    if isinstance(order, bool) or not isinstance(order, int | np.integer):
        raise TypeError(f"check_backward: expected order to be an int, got {order!r}")
    if order < 1:
        raise ValueError(f"check_backward: expected order to be at least 1, got {order}")
    check = _Check("check_backward", func, x_data, params, no_grads, (dtype, eps, atol, rtol))
    check.next_order("y_grad", y_grad)
    for _ in range(order - 1):
        check.next_order("", None)


def check_double_backward(
    func: Function,
    x_data: Array | Sequence[Array],
    y_grad: Any = None,
    x_grad_grad: Any = None,
    *,
    params: Iterable[Variable] = (),
    no_grads: Sequence[bool] | None = None,
    dtype: DTypeLike | None = None,
    eps: float | None = None,
    atol: float | None = None,
    rtol: float | None = None,
) -> None:
    """Do as `check_backward` with ``order=2``, given the upstream gradient of each input's too.

    Examples
    --------
    >>> from cupyops.gradient_check import check_double_backward
    >>> check_double_backward(cupyops.sigmoid, np.array([-1.0, 2.0]))
    """
    precision = dtype, eps, atol, rtol
    check = _Check("check_double_backward", func, x_data, params, no_grads, precision)
    check.next_order("y_grad", y_grad)
    check.next_order("x_grad_grad", x_grad_grad)


class _Check:
    """A function `f` at a point `xs`. Checking an order makes its gradients the next function."""

    def __init__(
        self,
        caller: str,
        func: Function,
        x_data: Any,
        params: object,
        no_grads: object,
        precision: tuple[Any, Any, Any, Any],
    ) -> None:
        inputs, held = arrays_in(caller, "x_data", x_data), parse_params(caller, params)
        self.caller, self.order, self.rng = caller, 0, np.random.default_rng(0)
        self.f, self.input_count = _with_params_as_inputs(func, held), len(inputs)
        self.given = inputs + [param.array for param in held]
        self.precision: Precision = parse_precision(caller, self.given, *precision)
        self.xs = copies(self.given, self.precision.dtype if self.precision.widens else None)
        self.names = [f"input {index}" for index in range(len(inputs))]
        self.names += [f"parameter {param.name or index!r}" for index, param in enumerate(held)]
        self.skipped = {
            i for i, no in enumerate(parse_no_grads(caller, no_grads, len(inputs))) if no
        }
        if not self.checked():
            raise ValueError(
                f"{caller}: expected x_data to hold a floating-point array that no_grads does not "
                "skip, or params to hold one, got none"
            )

    def checked(self) -> list[int]:
        """List the places in `xs` whose gradients are checked."""
        return [i for i, x in enumerate(self.xs) if is_float(x) and i not in self.skipped]

    def variables(self, xs: Sequence[Array]) -> list[Any]:
        """Wrap the floating-point arrays."""
        return [
            Variable(x, requires_grad=i not in self.skipped) if is_float(x) else x
            for i, x in enumerate(xs)
        ]

    def next_order(self, argument: str, given: Any) -> None:
        """Check one more order, with the upstream gradients that `argument` gave, if any."""
        self.order += 1
        wide = copies(self.xs, self.precision.dtype)
        with force_backprop_mode():
            variables = self.variables(self.xs)
            if self.precision.widens:
                ys = self.widened_outputs(variables)
            else:
                ys = as_list(self.f(*variables))
                self.widened_outputs(self.variables(wide))
            gys = self.upstream(argument, given, ys)
            gxs = _gradients(ys, variables, gys, differentiable=False)
            for index in self.checked():
                if fault := self.fault(wide, gys, index, gxs[index]):
                    raise AssertionError(
                        f"{self.caller}: at order {self.order}, the gradient of "
                        f"{self.names[index]} is {fault}"
                    )
        self.f, self.xs = _derivative(self.f, len(self.xs)), self.xs + gys
        self.names += [f"upstream gradient {i} of order {self.order}" for i in range(len(gys))]

    def widened_outputs(self, variables: list[Any]) -> list[Any]:
        """Call the function in the differences' dtype, and explain a failure that this causes."""
        dtype = self.precision.dtype
        advice = " If it has no float64 kernel, pass dtype=np.float32." * (dtype == FLOAT64)
        try:
            ys = as_list(self.f(*variables))
        except Exception as error:
            if self.order > 1 or not self.takes_given_dtypes():
                raise
            own = sorted({x.dtype.name for x in self.given if is_float(x)} - {dtype.name})
            raise TypeError(
                f"{self.caller}: func failed once its {' and '.join(own)} inputs were widened to "
                f"{dtype}: {error}. If it closes over a weight, list that Variable in params, or "
                "pass the array in x_data, so that it is widened too; a PackedWeight cannot be."
                f"{advice}"
            ) from error
        for index, y in enumerate(ys):
            if is_float(y) and y.dtype.itemsize < dtype.itemsize:
                raise TypeError(
                    f"{self.caller}: expected output {index} to be {dtype} like the inputs, which "
                    f"are widened for the differences, got {y.dtype}.{advice}"
                )
        return ys

    def takes_given_dtypes(self) -> bool:
        """Tell whether anything was widened, and the function runs if nothing is."""
        if all(x.dtype.name == self.precision.dtype.name for x in self.given if is_float(x)):
            return False
        try:
            self.f(*self.variables(copies(self.given, None)))
        except Exception:
            return False
        return True

    def upstream(self, argument: str, given: Any, ys: list[Any]) -> list[Array | None]:
        """Give each floating-point output an upstream gradient: the caller's, or a random one."""
        if self.order == 1 and not any(map(is_float, ys)):
            raise ValueError(
                f"{self.caller}: expected func to give a floating-point output, got none"
            )
        gys: list[Array | None] = [None] * len(ys)
        if given is not None:
            listed = arrays_in(self.caller, argument, given)
            # After the first order the outputs are gradients, and the parameters' come last.
            places = range(len(ys) if self.order == 1 else self.input_count)
            floats = [index for index in places if is_float(ys[index])]
            chosen = floats if len(listed) == len(floats) else places
            check_upstream(self.caller, argument, listed, [ys[index] for index in chosen])
            for index, gy in zip(chosen, listed, strict=True):
                gys[index] = gy
        return [
            put(self.rng.standard_normal(y.shape) if gy is None else fetch(gy), y)
            if is_float(y)
            else None
            for y, gy in zip(ys, gys, strict=True)
        ]

    def fault(self, xs: list[Array], gys: list[Any], index: int, gx: Variable | None) -> str | None:
        """Say what is wrong with one input's gradient, if anything is."""
        if xs[index].size == 0:
            return None
        gradient = np.zeros(xs[index].shape) if gx is None else fetch(gx)
        trials = [self.trial(xs, gys, index, gradient) for _ in range(_DIRECTIONS)]
        largest = max([abs(t.numeric) for t in trials if math.isfinite(t.numeric)], default=0)
        is_unused = gx is None and not any(trial.numeric for trial in trials)
        if is_unused and self.order == 1 and index >= self.input_count:
            warnings.warn(
                f"{self.caller}: func does not use {self.names[index]}, so it is not checked. "
                "Whatever derives from it must be computed inside func",
                stacklevel=4,
            )
        # Higher derivatives are often zero, and then there is no slope to resolve.
        if self.precision.dtype != FLOAT64 and (self.order == 1 or largest):
            self.check_resolution(index, trials, largest)
        for analytic, numeric, noise, _ in trials:
            error = abs(analytic - numeric)
            allowed = self.precision.atol + self.precision.rtol * largest + noise
            if not error <= allowed:
                wrong = f"wrong by {error:.3g}: it gives {analytic:.9g}, but"
                return (
                    f"{'missing:' if gx is None else wrong} finite differences give a slope of "
                    f"{numeric:.9g} ± {allowed:.1g}{_TIES * (self.xs[index].itemsize == 2)}"
                )
        return None

    def trial(self, xs: list[Array], gys: list[Any], index: int, gradient: HostArray) -> _Slopes:
        """Find the slope along a random direction, from the gradient and from a difference."""
        eps, step = self.precision.eps, np.asarray(self.rng.standard_normal(gradient.shape))
        step *= eps / math.sqrt(np.sum(step**2))
        found = difference(lambda *xs: self.f(*self.variables(xs)), xs, gys, index, step)
        if not found.span.any() and np.any(np.abs(gradient) > self.precision.atol):
            raise ValueError(
                f"{self.caller}: expected eps to be large enough to change "
                f"{self.names[index]} in {self.precision.dtype}, got {eps}"
            )
        with np.errstate(all="ignore"):
            terms = gradient * found.span
            rounding = self.precision.rounding * math.sqrt(np.sum(terms**2))
            noise = 2 * (found.noise + (rounding if math.isfinite(rounding) else 0))
            changes = terms.sum(), found.change, noise, 2 * found.hidden
            return _Slopes(*[float(change / (2 * eps)) for change in changes])

    def check_resolution(self, index: int, trials: list[_Slopes], largest: float) -> None:
        """Raise if rounding is so large beside the slopes that a wrong gradient could pass."""
        blur = max(trial.noise + trial.hidden for trial in trials)
        if blur > max(largest / 4, self.precision.atol):
            raise ValueError(
                f"{self.caller}: {self.precision.dtype} differences cannot resolve the slope in "
                f"{self.names[index]}, which is {largest:.1g} ± {blur:.1g}. Check the outputs "
                "before they are summed, use a smaller input or a larger eps, or skip it"
            )


def _with_params_as_inputs(func: Function, params: list[Variable]) -> Function:
    """Give a function of further arguments, whose arrays and places in a graph `params` borrow."""

    def call(*arguments: Any) -> Any:
        count = len(arguments) - len(params)
        states = [vars(param).copy() for param in params]
        try:
            for param, stand_in in zip(params, arguments[count:], strict=True):
                if isinstance(stand_in, Variable):
                    param._array, param._record = stand_in._array, stand_in._record
            outputs = as_list(func(*arguments[:count]))
            # An output may be a parameter itself, which is about to change back.
            return [
                y._recall(y._array, y._record) if isinstance(y, Variable) else y for y in outputs
            ]
        finally:
            for param, state in zip(params, states, strict=True):
                param.__dict__ = state

    return call


def _derivative(f: Function, count: int) -> Function:
    """Turn `f`, of `count` inputs, into the map from those and upstream gradients to gradients."""

    def gradients(*arguments: Any) -> list[Variable | None]:
        xs, gys = arguments[:count], arguments[count:]
        return _gradients(as_list(f(*xs)), xs, gys, differentiable=True)

    return gradients


def _gradients(
    ys: list[Any], xs: Sequence[Any], gys: Sequence[Any], differentiable: bool
) -> list[Variable | None]:
    used = [i for i, y in enumerate(ys) if isinstance(y, Variable) and gys[i] is not None]
    inputs = [x for x in xs if isinstance(x, Variable)]
    outputs, seeds = [ys[i] for i in used], [gys[i] for i in used]
    found = iter(grad(outputs, inputs, seeds, enable_double_backprop=differentiable))
    return [next(found) if isinstance(x, Variable) else None for x in xs]
