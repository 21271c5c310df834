"""The four normalisations."""

from __future__ import annotations

from typing import Any

import numpy as np

from cupyops.autograd import Variable, call_all, routines
from cupyops.autograd.shapes import widened
from cupyops.core.arguments import Int, Real, Size
from cupyops.core.arrays import Array, converted
from cupyops.core.dtypes import FLOAT32, FLOAT64, NARROW
from cupyops.core.foreign import Foreign
from cupyops.core.layouts import is_channels_last
from cupyops.core.normalization import Normalization
from cupyops.core.roles import DATA, Role, Roles, roles
from cupyops.functions.normalization import checks, running
from cupyops.functions.normalization.primitives import Normalize
from cupyops.functions.operands import beside_constants, is_recorded
from cupyops.functions.operators import operator
from cupyops.functions.signatures import Plain, V

_PARAMETER = Role("computed", optional=True, wide=True)
_AFFINE = roles(input=DATA, weight=_PARAMETER, bias=_PARAMETER)


def _tracking(switch: str) -> Roles:
    statistic = Role("refused", optional=True, updated_if=switch)
    return roles(**_AFFINE, running_mean=statistic, running_var=statistic)


@operator(_tracking("training"))
def batch_norm(
    input: V | Plain,
    running_mean: V | Plain | None,
    running_var: V | Plain | None,
    weight: V | Plain | None = None,
    bias: V | Plain | None = None,
    training: bool = False,
    momentum: Real = 0.1,
    eps: Real = 1e-5,
) -> V:
    """Give each channel a mean of zero and a variance of one over the batch; then scale and shift.

    Parameters
    ----------
    input : array or Variable, shape (N, C, *spatial)
    running_mean, running_var : array, shape (C,), or None
        In any float dtype. In training they are optional, and are updated in place; `running_var`
        takes the unbiased variance. They get no gradient.
    weight, bias : array or Variable, shape (C,), optional
        In the input's dtype, or in float32 beside float16.
    training : bool
        Use the batch's own statistics, and not the running ones.
    momentum : float
        The share of the batch's statistics in the updated running ones.
    eps : float
        Added to the variance.

    Returns
    -------
    array or Variable, shape (N, C, *spatial)

    Examples
    --------
    >>> x, mean, var = np.array([[1.0], [5.0]]), np.zeros(1), np.ones(1)
    >>> cupyops.batch_norm(x, mean, var, training=True, momentum=0.5, eps=0).ravel()
    array([-1.,  1.])
    >>> mean, var
    (array([1.5]), array([4.5]))
    """
    operands = input, running_mean, running_var, weight, bias
    y: V = _by_channel("batch_norm", *operands, "training", training, momentum, eps)
    return y


@operator(_tracking("use_input_stats"))
def instance_norm(
    input: V | Plain,
    running_mean: V | Plain | None = None,
    running_var: V | Plain | None = None,
    weight: V | Plain | None = None,
    bias: V | Plain | None = None,
    use_input_stats: bool = True,
    momentum: Real = 0.1,
    eps: Real = 1e-5,
) -> V:
    """Give each channel of each image a mean of zero and a variance of one; then scale and shift.

    Parameters
    ----------
    input : array or Variable, shape (N, C, *spatial)
    running_mean, running_var : array, shape (C,), optional
        In any float dtype. With `use_input_stats` they are updated in place, by the images' average
        mean and unbiased variance. They get no gradient.
    weight, bias : array or Variable, shape (C,), optional
        In the input's dtype, or in float32 beside float16.
    use_input_stats : bool
        Use each image's own statistics, and not the running ones.
    momentum : float
        The share of the batch's statistics in the updated running ones.
    eps : float
        Added to the variance.

    Returns
    -------
    array or Variable, shape (N, C, *spatial)

    Examples
    --------
    >>> cupyops.instance_norm(np.array([[[1.0, 5.0], [4.0, 3.0]]]), eps=0)
    array([[[-1.,  1.],
            [ 1., -1.]]])
    """
    operands = input, running_mean, running_var, weight, bias
    y: V = _by_channel(
        "instance_norm", *operands, "use_input_stats", use_input_stats, momentum, eps
    )
    return y


@operator(_AFFINE)
def group_norm(
    input: V | Plain,
    num_groups: Int,
    weight: V | Plain | None = None,
    bias: V | Plain | None = None,
    eps: Real = 1e-5,
) -> V:
    """Normalise each group of consecutive channels in each image; then scale and shift.

    Parameters
    ----------
    input : array or Variable, shape (N, C, *spatial)
    num_groups : int
        It must divide C.
    weight, bias : array or Variable, shape (C,), optional
        In the input's dtype, or in float32 beside float16.
    eps : float
        Added to the variance.

    Returns
    -------
    array or Variable, shape (N, C, *spatial)

    Examples
    --------
    >>> cupyops.group_norm(np.array([[1.0, 5.0, 4.0, 3.0]]), 2, eps=0)
    array([[-1.,  1.,  1., -1.]])
    """
    arrays = checks.checked_operands("group_norm", input=input, weight=weight, bias=bias)
    how = checks.by_group("group_norm", arrays["input"].shape, num_groups, eps)
    checks.check_shapes("group_norm", arrays, how)
    y: V = _normalized(how, arrays, input, weight, bias)[0]
    return y


@operator(_AFFINE)
def layer_norm(
    input: V | Plain,
    normalized_shape: Size,
    weight: V | Plain | None = None,
    bias: V | Plain | None = None,
    eps: Real = 1e-5,
) -> V:
    """Normalise over the last axes; then scale and shift each element.

    Parameters
    ----------
    input : array or Variable, shape (..., *normalized_shape)
    normalized_shape : int or sequence of int
    weight, bias : array or Variable, shape `normalized_shape`, optional
        In the input's dtype, or in float32 beside float16.
    eps : float
        Added to the variance.

    Returns
    -------
    array or Variable, shape (..., *normalized_shape)

    Examples
    --------
    >>> cupyops.layer_norm(np.array([[1.0, 5.0], [4.0, 3.0]]), 2, np.array([1.0, 10.0]), eps=0)
    array([[ -1.,  10.],
           [  1., -10.]])
    """
    arrays = checks.checked_operands("layer_norm", input=input, weight=weight, bias=bias)
    x = arrays["input"]
    # That geometry serves any layout, and a traced tensor's may change.
    interleaved = isinstance(x, Foreign) or (not x.flags.c_contiguous and is_channels_last(x))
    how = checks.by_row("layer_norm", x.shape, interleaved, normalized_shape, eps)
    checks.check_shapes("layer_norm", arrays, how)
    y: V = _normalized(how, arrays, input, weight, bias)[0]
    return y


def _by_channel(
    function: str,
    input: Any,
    mean: Any,
    var: Any,
    weight: Any,
    bias: Any,
    switch: str,
    measures: object,
    momentum: object,
    eps: object,
) -> Any:
    arrays = checks.checked_operands(
        function, input=input, running_mean=mean, running_var=var, weight=weight, bias=bias
    )
    pair, share = (
        running.running_pair(function, arrays),
        running.checked_momentum(function, momentum),
    )
    how = checks.by_channel(function, arrays["input"].shape, switch, bool(pair), measures, eps)
    checks.check_shapes(function, arrays, how)
    input = beside_constants(input, mean, var)
    if how.frozen:
        if is_recorded(input) or is_recorded(weight) or is_recorded(bias):
            # A training step may update them before this call's backward runs.
            pair = [converted(array, FLOAT64, copy=True) for array in pair]
        return _normalized(how, arrays, input, weight, bias, *pair)[0]
    running.check_writable(function, pair)
    y, statistics = _normalized(how, arrays, input, weight, bias)
    if how.reported:
        running.update(pair, getattr(statistics, "array", statistics), how, share)
    return y


def _normalized(
    how: Normalization,
    arrays: dict[str, Array],
    input: Any,
    weight: Any,
    bias: Any,
    mean: Array = None,
    variance: Array = None,
) -> tuple[Any, ...]:
    if arrays["input"].dtype.char in NARROW:
        weight, bias = _widened(weight, arrays.get("weight")), _widened(bias, arrays.get("bias"))
    return call_all(Normalize(how), input, weight, bias, mean, variance)


def _widened(parameter: Any, array: Array) -> Any:
    if isinstance(parameter, Variable):
        return widened(parameter)
    if isinstance(array, np.ndarray) and array.dtype.char in NARROW:
        return routines.converted(array, FLOAT32)
    return None if array is None else converted(array, FLOAT32)
