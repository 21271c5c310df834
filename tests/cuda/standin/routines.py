"""The stand-in's functions and operators: NumPy's arithmetic under CuPy's rules."""

import numpy as np

from tests.cuda.standin import products
from tests.cuda.standin.array import (
    SCALARS,
    allocate,
    index_key,
    ndarray,
    operand,
    rearranged,
    resident,
    store,
    upload,
    write,
)
from tests.cuda.standin.devices import count_read
from tests.cuda.standin.streams import enqueue, evaluate

UFUNCS = """
    abs absolute add bitwise_and bitwise_or ceil cos divide equal exp expm1 floor floor_divide
    greater greater_equal invert isfinite isinf isnan less less_equal log log1p logaddexp
    logical_and logical_not logical_or maximum minimum multiply negative not_equal positive power
    reciprocal remainder sign sin sqrt square subtract tanh
"""
OPERATORS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "matmul": "matmul",
}
COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
UNARY_OPERATORS = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
SELECTIONS = ("all", "any", "argmax", "argmin", "max", "min")
ACCUMULATIONS = ("mean", "sum")
METHODS = (*SELECTIONS, *ACCUMULATIONS, "argsort", "cumsum", "searchsorted", "take")

NAMES = {}


def offered(function):
    NAMES[function.__name__] = function
    return function


def _compute(function, *operands, out=None, **keywords):
    values = list(map(operand, operands))
    result = evaluate(lambda: function(*values, **keywords))
    if out is None:
        return store(result)
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"Cannot cast the output from {result.dtype} to {out.dtype}")
    write(out, result)
    return out


class Ufunc:
    def __init__(self, name):
        self._numpy = getattr(np, name)

    def __call__(self, *operands, out=None, dtype=None):
        if len(operands) == self._numpy.nin + 1:
            *operands, out = operands
        out = out[0] if isinstance(out, tuple) else out
        return _compute(self._numpy, *operands, out=out, dtype=dtype)

    def at(self, a, indices, b):
        if self._numpy is not np.add or a.dtype.char not in "iIlLqQefd":
            raise TypeError(f"{self._numpy.__name__}.at does not support {a.dtype}")
        arguments = operand(a), index_key(indices), operand(b)
        enqueue(lambda: evaluate(lambda: np.add.at(*arguments)))


NAMES.update({name: Ufunc(name) for name in UFUNCS.split()})


@offered
def empty(shape, dtype=float, order="C"):
    return allocate(shape, dtype, order, blank=True)


@offered
def full(shape, fill_value, dtype=None):
    values = operand(fill_value)
    array = allocate(shape, np.asarray(values).dtype if dtype is None else dtype, blank=False)
    write(array, values)
    return array


@offered
def zeros(shape, dtype=float):
    return full(shape, 0, dtype)


@offered
def ones(shape, dtype=float):
    return full(shape, 1, dtype)


def _like(create):
    def like(a, /, dtype=None, *, shape=None):
        return create(a.shape if shape is None else shape, a.dtype if dtype is None else dtype)

    return like


NAMES.update({f"{create.__name__}_like": _like(create) for create in (empty, zeros, ones)})


@offered
def arange(start, stop=None, step=1, dtype=None):
    return store(np.arange(start, stop, step, dtype))


@offered
def asarray(a, dtype=None, order=None):
    if not isinstance(a, ndarray):
        return upload(a, dtype, order)
    resident(a)  # CuPy would move it to the current device, and nothing may move silently.
    return a.astype(a.dtype if dtype is None else dtype, order or "K", copy=False)


@offered
def array(obj, dtype=None, *, order="K"):
    result = asarray(obj, dtype, order)
    return result.copy("K") if result is obj else result


@offered
def ascontiguousarray(a, dtype=None):
    resident(a)
    return asarray(a.reshape(1) if a.ndim == 0 else a, dtype, "C")


@offered
def copyto(dst, src):
    _compute(np.asarray, src, out=dst)


@offered
def broadcast_to(array, shape):
    return rearranged(array, np.broadcast_to(array._host, shape))


@offered
def moveaxis(a, source, destination):
    return rearranged(a, np.moveaxis(a._host, source, destination))


@offered
def expand_dims(a, axis):
    return rearranged(a, np.expand_dims(a._host, axis))


@offered
def transpose(a, axes=None):
    return a.transpose(axes)


@offered
def concatenate(tup, axis=0, *, dtype=None):
    return _compute(lambda *parts: np.concatenate(parts, axis, dtype=dtype), *tup)


@offered
def stack(tup, axis=0):
    return _compute(lambda *parts: np.stack(parts, axis), *tup)


@offered
def where(condition, x, y):
    resident(condition)
    return _compute(np.where, condition, x, y)


@offered
def take(a, indices, axis=None):
    return _compute(np.take, a, indices, axis=axis)


@offered
def flatnonzero(a):
    count_read()  # The result's length depends on the values.
    return _compute(np.flatnonzero, a)


@offered
def count_nonzero(a, axis=None):
    return _compute(np.count_nonzero, a, axis=axis)


@offered
def argsort(a, axis=-1, kind=None):
    if kind not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    return _compute(np.argsort, a, axis=axis, kind="stable")


@offered
def searchsorted(a, v, side="left"):
    resident(v)
    return _compute(np.searchsorted, a, v, side=side)


@offered
def cumsum(a, axis=None, dtype=None):
    return _compute(np.cumsum, a, axis=axis, dtype=dtype)


@offered
def matmul(a, b, /, *, out=None):
    return _compute(products.matmul, a, b, out=out)


@offered
def may_share_memory(a, b):
    return np.may_share_memory(a._host, b._host)


def _selection(function):
    def reduce(a, axis=None, *, keepdims=False):
        return _compute(function, a, axis=axis, keepdims=keepdims)

    return reduce


def _accumulation(function):
    def reduce(a, axis=None, dtype=None, out=None, keepdims=False):
        def accumulate(values):
            if np.dtype(values.dtype if dtype is None else dtype) != np.float16:
                return function(values, axis, dtype, keepdims=keepdims)
            return function(values, axis, np.float32, keepdims=keepdims).astype(np.float16)

        return _compute(accumulate, a, out=out)

    return reduce


NAMES.update({name: _selection(getattr(np, name)) for name in SELECTIONS})
NAMES.update({name: _accumulation(getattr(np, name)) for name in ACCUMULATIONS})


def _operator(function, *, reflected=False, in_place=False):
    def apply(self, other):
        if not isinstance(other, (ndarray, np.ndarray, *SCALARS)):
            return NotImplemented
        operands = (other, self) if reflected else (self, other)
        return function(*operands, out=self if in_place else None)

    return apply


def _dispatch_ufunc(self, ufunc, method, *inputs, **keywords):
    return getattr(NAMES[ufunc.__name__], method)(*inputs, **keywords)


def _dispatch_function(self, function, types, arguments, keywords):
    own = NAMES.get(function.__name__)
    return NotImplemented if own is None else own(*arguments, **keywords)


def _attach_methods():
    ndarray.__array_ufunc__ = _dispatch_ufunc
    ndarray.__array_function__ = _dispatch_function
    for method, name in (OPERATORS | COMPARISONS).items():
        setattr(ndarray, f"__{method}__", _operator(NAMES[name]))
    for method, name in OPERATORS.items():
        setattr(ndarray, f"__r{method}__", _operator(NAMES[name], reflected=True))
        if method != "matmul":
            setattr(ndarray, f"__i{method}__", _operator(NAMES[name], in_place=True))
    for method, name in UNARY_OPERATORS.items():
        setattr(ndarray, f"__{method}__", lambda self, function=NAMES[name]: function(self))
    for name in METHODS:
        setattr(ndarray, name, NAMES[name])


_attach_methods()
