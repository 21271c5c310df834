"""Variable, and the checks of arrays against one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

# The methods of Variable are nodes, and nodes make Variables, so their modules are looked up late.
from cupyops import autograd
from cupyops.autograd.locking import graph_lock
from cupyops.autograd.records import Record
from cupyops.core.arguments import choice
from cupyops.core.arrays import (
    Array,
    check_array,
    check_same_device,
    gpu_array_type,
    namespace,
    on_device,
    to_host,
    type_name,
)
from cupyops.core.geometry import Shape

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from cupyops.autograd.node import FunctionNode

Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Mask: TypeAlias = NDArray[np.bool_]
Values: TypeAlias = float | np.number[Any] | np.bool_ | NDArray[Any]


class Variable:
    """An array that remembers how it was computed, so that it can be differentiated.

    It offers ``+ - * / ** @``, negation, ``abs`` and indexing, with NumPy's broadcasting, and
    with arrays and scalars on either side. A scalar never widens a floating-point Variable. The
    methods take NumPy's usual arguments. Comparisons give plain bool arrays, except that ``==``
    and ``!=`` between two Variables test identity.

    Parameters
    ----------
    array : numpy.ndarray or cupy.ndarray
        The value, of any shape. It is not copied.
    requires_grad : bool
        Whether gradients are found for it. Integer and bool variables never have any.
    name : str, optional
        Shown by ``repr``.

    Examples
    --------
    >>> x = cupyops.Variable(np.array([1.0, 2.0]))
    >>> (x**3).sum().backward()
    >>> x.grad
    array([ 3., 12.])
    """

    __array_ufunc__ = None  # Makes `array * variable` come to `__rmul__`.
    _grad_var: Variable | None = None
    name: str | None = None

    def __init__(
        self, array: Array, *, requires_grad: bool = True, name: str | None = None
    ) -> None:
        self._array = check_real("Variable", "array", array)
        self._record = Record(self, bool(requires_grad))
        self.name = name

    @classmethod
    def _recall(cls, array: Array, record: Record) -> Variable:
        """Make a stand-in for the variable that `record` describes, at its place in the graph."""
        variable = cls.__new__(cls)
        variable._array, variable._record = array, record
        return variable

    @property
    def array(self) -> Array:
        """The value. It can be replaced by one of the same shape, dtype and device."""
        return self._array

    @array.setter
    def array(self, array: Array) -> None:
        self._array = check_like("Variable", "array", array, self)

    data = array

    @property
    def grad_var(self) -> Variable | None:
        """The gradient as a Variable, which has a graph after ``enable_double_backprop``."""
        return self._grad_var

    @grad_var.setter
    def grad_var(self, gradient: Variable | None) -> None:
        if isinstance(gradient, Variable):
            check_like("Variable", "grad_var", gradient.array, self)
        elif gradient is not None:
            raise TypeError(
                f"Variable: expected grad_var to be a Variable or None, got {type_name(gradient)}"
            )
        with graph_lock:
            self._grad_var = gradient

    @property
    def grad(self) -> Array:
        """The gradient as an array, or None."""
        gradient = self._grad_var  # Read once: another thread may clear it.
        return None if gradient is None else gradient.array

    @grad.setter
    def grad(self, array: Array | None) -> None:
        if array is None:
            self.grad_var = None
        else:
            array = check_like("Variable", "grad", array, self)
            self.grad_var = Variable(array, requires_grad=False)

    @property
    def requires_grad(self) -> bool:
        """Whether gradients are found for this variable."""
        return self._record.requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self._record.requires_grad = bool(value) and self.dtype.kind == "f"
        self._record.is_unrecorded_gradient = False

    @property
    def creator(self) -> FunctionNode | None:
        """The node that computed this variable, or None for a leaf."""
        return self._record.creator

    @property
    def shape(self) -> Shape:
        """The array's shape."""
        return self._record.shape

    @property
    def ndim(self) -> int:
        """The array's number of axes."""
        return len(self._record.shape)

    @property
    def size(self) -> int:
        """The array's number of elements."""
        return int(self._array.size)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The array's dtype, in this machine's byte order."""
        return self._record.dtype

    @property
    def xp(self) -> ModuleType:
        """NumPy or CuPy, whichever made the array."""
        return namespace(self._array)

    @property
    def T(self) -> Variable:
        """The variable with its axes reversed."""
        return self.transpose()

    def backward(self, retain_grad: bool = False, enable_double_backprop: bool = False) -> None:
        """Add this variable's gradient to the `grad` of each leaf that it depends on.

        Parameters
        ----------
        retain_grad : bool
            Also set the `grad` of the variables in between.
        enable_double_backprop : bool
            Record the backward pass, so that each `grad_var` can be differentiated.

        Warns
        -----
        UserWarning
            If this variable has no graph, or depends on a gradient whose graph was not recorded.

        Notes
        -----
        With more than one element, set `grad` to the upstream gradient first.
        """
        autograd.backward.accumulate(self, retain_grad, enable_double_backprop)

    def cleargrad(self) -> None:
        """Forget the gradient."""
        self.grad_var = None

    def unchain_backward(self) -> None:
        """Turn this variable, and each that it depends on, into a leaf, and so free the graph."""
        for node in autograd.backward.nodes_behind([self._record]):
            node.unchain()

    def detach(self) -> Variable:
        """Give a constant that shares this variable's array. No gradient passes through it."""
        return Variable(self._array, requires_grad=False)

    def item(self, *index: Any) -> Any:
        """Give the only element, or the one at an index, as a Python number."""
        return to_host(self._array).item(*index)

    def sum(
        self,
        axis: Axes | None = None,
        dtype: DTypeLike | None = None,
        out: None = None,
        keepdims: bool = False,
    ) -> Variable:
        """Add up the elements along some axes, or all. Long sums lose no precision."""
        _refuse_out("sum", out)
        return self._in_dtype(dtype, autograd.reductions.total, axis, keepdims)

    def mean(
        self,
        axis: Axes | None = None,
        dtype: DTypeLike | None = None,
        out: None = None,
        keepdims: bool = False,
    ) -> Variable:
        """Average the elements along some axes, or all."""
        _refuse_out("mean", out)
        return self._in_dtype(dtype, autograd.reductions.mean, axis, keepdims)

    def var(
        self,
        axis: Axes | None = None,
        dtype: DTypeLike | None = None,
        out: None = None,
        ddof: int = 0,
        keepdims: bool = False,
    ) -> Variable:
        """Give the variance along some axes, or all: the summed squares over ``count - ddof``."""
        _refuse_out("var", out)
        return self._in_dtype(dtype, autograd.statistics.variance, axis, ddof, keepdims)

    def max(self, axis: Axes | None = None, out: None = None, keepdims: bool = False) -> Variable:
        """Give the maximum along some axes, or all. The first of equal ones gets the gradient."""
        _refuse_out("max", out)
        return autograd.statistics.extreme("max", self, axis, keepdims)

    def min(self, axis: Axes | None = None, out: None = None, keepdims: bool = False) -> Variable:
        """Give the minimum along some axes, or all. The first of equal ones gets the gradient."""
        _refuse_out("min", out)
        return autograd.statistics.extreme("min", self, axis, keepdims)

    def clip(
        self,
        min: Variable | Values | None = None,
        max: Variable | Values | None = None,
        out: None = None,
    ) -> Variable:
        """Hold the elements between two bounds. An element on a bound keeps its gradient."""
        _refuse_out("clip", out)
        return autograd.choosing.clip(self, min, max)

    def squeeze(self, axis: Axes | None = None) -> Variable:
        """Drop some axes of length one, or all."""
        return autograd.shapes.squeeze(self, axis)

    def ravel(self, order: str = "C") -> Variable:
        """Give the elements along one axis, in the order "C" or "F"."""
        return self.reshape(-1, order=choice("ravel", "order", order, ("C", "F")))

    def reshape(self, *shape: Axes, order: str = "C") -> Variable:
        """Give the elements a new shape, as one sequence or as separate sizes. One may be -1."""
        sizes = shape[0] if len(shape) == 1 else shape
        if order == "F":
            return self.T.reshape(autograd.shapes.check_integers("reshape", "shape", sizes)[::-1]).T
        if order != "C":
            raise ValueError(f"reshape: expected order to be 'C' or 'F', got {order!r}")
        return autograd.shapes.reshape(self, sizes)

    def transpose(self, *axes: Axes | None) -> Variable:
        """Permute the axes, given as one sequence or separately. By default, reverse them."""
        return autograd.shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Variable:
        """Copy to another dtype. No gradient passes through an integer one."""
        if not copy and self.dtype == dtype:
            return self
        return autograd.shapes.astype(self, dtype)

    def _in_dtype(
        self, dtype: DTypeLike | None, reduce: Callable[..., Variable], *arguments: object
    ) -> Variable:
        if dtype is None:
            return reduce(self, *arguments)
        return reduce(self.astype(dtype, copy=False), *arguments).astype(dtype, copy=False)

    def __getitem__(self, key: Any) -> Variable:
        return autograd.indexing.index(self, key)

    def __neg__(self) -> Variable:
        return autograd.arithmetic.negative(self)

    def __abs__(self) -> Variable:
        return autograd.choosing.Absolute().apply((self,))[0]

    def __add__(self, other: Array) -> Variable:
        return autograd.arithmetic.add(self, other)

    def __radd__(self, other: Array) -> Variable:
        return autograd.arithmetic.add(other, self)

    def __sub__(self, other: Array) -> Variable:
        return autograd.arithmetic.subtract(self, other)

    def __rsub__(self, other: Array) -> Variable:
        return autograd.arithmetic.subtract(other, self)

    def __mul__(self, other: Array) -> Variable:
        return autograd.arithmetic.multiply(self, other)

    def __rmul__(self, other: Array) -> Variable:
        return autograd.arithmetic.multiply(other, self)

    def __truediv__(self, other: Array) -> Variable:
        return autograd.arithmetic.divide(self, other)

    def __rtruediv__(self, other: Array) -> Variable:
        return autograd.arithmetic.divide(other, self)

    def __pow__(self, other: Array) -> Variable:
        return autograd.arithmetic.power(self, other)

    def __rpow__(self, other: Array) -> Variable:
        return autograd.arithmetic.power(other, self)

    def __matmul__(self, other: Array) -> Variable:
        return autograd.matmul.matmul(self, other)

    def __rmatmul__(self, other: Array) -> Variable:
        return autograd.matmul.matmul(other, self)

    def __lt__(self, other: Variable | Values) -> Mask:
        return autograd.comparisons.compare(self, "<", other)

    def __le__(self, other: Variable | Values) -> Mask:
        return autograd.comparisons.compare(self, "<=", other)

    def __gt__(self, other: Variable | Values) -> Mask:
        return autograd.comparisons.compare(self, ">", other)

    def __ge__(self, other: Variable | Values) -> Mask:
        return autograd.comparisons.compare(self, ">=", other)

    @overload
    def __eq__(self, other: Values) -> Mask: ...  # type: ignore[overload-overlap]
    @overload
    def __eq__(self, other: object) -> bool: ...
    def __eq__(self, other: object) -> Any:
        if not autograd.comparisons.is_numeric(other):
            return NotImplemented
        return autograd.comparisons.compare(self, "==", other)

    @overload
    def __ne__(self, other: Values) -> Mask: ...  # type: ignore[overload-overlap]
    @overload
    def __ne__(self, other: object) -> bool: ...
    def __ne__(self, other: object) -> Any:
        if not autograd.comparisons.is_numeric(other):
            return NotImplemented
        return autograd.comparisons.compare(self, "!=", other)

    __hash__ = object.__hash__

    def __contains__(self, value: object) -> bool:
        comparable = isinstance(value, Variable) or autograd.comparisons.is_numeric(value)
        with on_device(self._array):
            return comparable and bool(autograd.comparisons.compare(self, "==", value).any())

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Variable]:
        # CuPy wraps an index that is too large, so iteration cannot wait for an IndexError.
        return (self[position] for position in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self._array)

    def __float__(self) -> float:
        return float(self._array.item())

    def __int__(self) -> int:
        return int(self._array.item())

    def __format__(self, specification: str) -> str:
        if not specification:
            return str(self)
        if self.size != 1:
            raise TypeError(
                f"Variable: expected one element to format as {specification!r}, "
                f"got shape {self.shape}"
            )
        return format(self._array.item(), specification)

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError(
            "Variable: converting to an array would lose the graph. Call the method or cupyops's "
            "function of that name, if there is one, or to leave the graph use .array"
        )

    def __array_function__(
        self, function: object, types: object, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        return autograd.dispatch.numpy_function(function, args, kwargs)

    def __repr__(self) -> str:
        name = "" if self.name is None else f", name={self.name!r}"
        value = repr(self._array).replace("\n", "\n" + " " * len("Variable("))
        return f"Variable({value}{name})"

    def __getstate__(self) -> tuple[dict[str, Any], bool, Array]:
        attributes = vars(self).copy()  # A first gradient, from another thread, adds an entry.
        state = {key: item for key, item in attributes.items() if key not in _GRAPH_ATTRIBUTES}
        return state, self.requires_grad, self.grad

    def __setstate__(self, state: tuple[dict[str, Any], bool, Array]) -> None:
        attributes, requires_grad, gradient = state
        vars(self).update(attributes)
        self._record = Record(self, requires_grad)
        self.grad = gradient


_GRAPH_ATTRIBUTES = ("_record", "_grad_var")

# For a function that gives a Variable for a Variable and an array for an array.
Operand = TypeVar("Operand", Variable, np.ndarray[Any, Any])


def get_array_module(*arrays: object) -> ModuleType:
    """Give CuPy if any argument is a CuPy array or a Variable of one, and otherwise NumPy.

    Examples
    --------
    >>> cupyops.get_array_module(cupyops.Variable(np.ones(2)), None) is np
    True
    """
    for value in arrays:
        array = value._array if isinstance(value, Variable) else value
        if isinstance(array, gpu_array_type()):
            return namespace(array)
    return np


def unwrap(function: str, **operands: object) -> list[Array]:
    """Return the arrays of the named Variables and arrays, which must share a device."""
    arrays = []
    all_numpy = True
    for name, operand in operands.items():
        array = operand._array if isinstance(operand, Variable) else operand
        if type(array) is not np.ndarray:
            array = check_array(function, name, array)
            all_numpy = False
        arrays.append(array)
    if not all_numpy:
        check_same_device(function, dict(zip(operands, arrays, strict=True)))
    return arrays


def check_like(function: str, name: str, value: object, variable: Variable) -> Array:
    """Return `value` as an array, or raise unless it has a variable's shape, dtype and device."""
    array = check_array(function, name, value)
    if not (type(array) is type(variable._array) is np.ndarray):
        check_same_device(function, {"the variable": variable._array, name: array})
    variable._record.check_matches(function, name, array)
    return array


def check_real(function: str, name: str, value: object) -> Array:
    """Return `value` as an array, or raise unless it is real. A long double will do."""
    array = value if type(value) is np.ndarray else check_array(function, name, value)
    if array.dtype.kind not in "fiub":
        raise TypeError(
            f"{function}: expected {name} to have a floating-point, integer or bool dtype, "
            f"got {array.dtype}"
        )
    return array


def _refuse_out(function: str, out: object) -> None:
    """NumPy's functions pass ``out=None`` on to the method of their name."""
    if out is not None:
        raise TypeError(
            f"{function}: expected out to be None, got {type_name(out)}; an array cannot hold a "
            "graph, and keepdims is best given by name"
        )
