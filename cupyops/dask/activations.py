"""Elementwise functions of Dask arrays. Each keeps its input's chunks."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import dask.array as da

from cupyops.core.arguments import Real
from cupyops.core.arrays import Array
from cupyops.dask.graph import map_chunks
from cupyops.dask.halo import Segment
from cupyops.dask.operands import check_input
from cupyops.functions.operators import OPERATORS


def relu(input: da.Array) -> da.Array:
    """Apply `cupyops.relu` lazily.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.relu(da.asarray([-1.0, 2.0])).compute()
    array([0., 2.])
    """
    return map_plain("relu", input)


def leaky_relu(input: da.Array, negative_slope: Real = 0.01) -> da.Array:
    """Apply `cupyops.leaky_relu` lazily.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.leaky_relu(da.asarray([-1.0, 2.0]), 0.2).compute()
    array([-0.2,  2. ])
    """
    return map_plain("leaky_relu", input, negative_slope)


def relu6(input: da.Array) -> da.Array:
    """Apply `cupyops.relu6` lazily.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.relu6(da.asarray([-1.0, 7.0])).compute()
    array([0., 6.])
    """
    return map_plain("relu6", input)


def elu(input: da.Array, alpha: Real = 1.0) -> da.Array:
    """Apply `cupyops.elu` lazily.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.elu(da.asarray([-np.inf, 2.0])).compute()
    array([-1.,  2.])
    """
    return map_plain("elu", input, alpha)


def silu(input: da.Array) -> da.Array:
    """Apply `cupyops.silu` lazily.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.silu(da.asarray([0.0, 100.0])).compute()
    array([  0., 100.])
    """
    return map_plain("silu", input)


def gelu(input: da.Array, approximate: Literal["none", "tanh"] = "none") -> da.Array:
    """Apply `cupyops.gelu` lazily.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.gelu(da.asarray([0.0, 100.0])).compute()
    array([  0., 100.])
    """
    return map_plain("gelu", input, approximate)


def hardswish(input: da.Array) -> da.Array:
    """Apply `cupyops.hardswish` lazily.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.hardswish(da.asarray([-1.5, 4.0])).compute()
    array([-0.375,  4.   ])
    """
    return map_plain("hardswish", input)


def hardsigmoid(input: da.Array) -> da.Array:
    """Apply `cupyops.hardsigmoid` lazily.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.hardsigmoid(da.asarray([0.0, 4.0])).compute()
    array([0.5, 1. ])
    """
    return map_plain("hardsigmoid", input)


def sigmoid(input: da.Array) -> da.Array:
    """Apply `cupyops.sigmoid` lazily.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.sigmoid(da.asarray([0.0, 1000.0])).compute()
    array([0.5, 1. ])
    """
    return map_plain("sigmoid", input)


def tanh(input: da.Array) -> da.Array:
    """Apply `cupyops.tanh` lazily.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.tanh(da.asarray([0.0, 1000.0])).compute()
    array([0., 1.])
    """
    return map_plain("tanh", input)


def softplus(input: da.Array) -> da.Array:
    """Apply `cupyops.softplus` lazily.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.softplus(da.asarray([-1000.0, 1000.0])).compute()
    array([   0., 1000.])
    """
    return map_plain("softplus", input)


def exp(input: da.Array) -> da.Array:
    """Apply `cupyops.exp` lazily.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.exp(da.asarray([-np.inf, 0.0])).compute()
    array([0., 1.])
    """
    return map_plain("exp", input)


def log(input: da.Array) -> da.Array:
    """Apply `cupyops.log` lazily.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.log(da.asarray([0.0, 1.0])).compute()
    array([-inf,   0.])
    """
    return map_plain("log", input)


def sqrt(input: da.Array) -> da.Array:
    """Apply `cupyops.sqrt` lazily.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.sqrt(da.asarray([4.0, 9.0])).compute()
    array([2., 3.])
    """
    return map_plain("sqrt", input)


def map_plain(function: str, input: da.Array, *options: object) -> da.Array:
    """Apply the plain operator of this name to each chunk, after trying it on an empty one."""
    OPERATORS[function].function(check_input(function, input), *options)
    return map_chunks(function, partial(_apply, function, options), input)


def _apply(
    function: str, options: Sequence[object], segments: Sequence[Segment], x: Array
) -> Array:
    return OPERATORS[function].function(x, *options)
