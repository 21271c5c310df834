"""The fully connected layer."""

from __future__ import annotations

import math
from typing import Any, cast

from cupyops.functions.convolution.epilogue import (
    ActivationName,
    call_with_epilogue,
    check_residual,
    parse_activation,
)
from cupyops.functions.convolution.packed import PackedWeight, unpacked
from cupyops.functions.convolution.primitives import Linear
from cupyops.functions.operands import checked_arrays
from cupyops.functions.operators import operator
from cupyops.functions.signatures import Plain, V


@operator(Linear.operands)
def linear(
    input: V | Plain,
    weight: V | Plain | PackedWeight,
    bias: V | Plain | None = None,
    *,
    activation: ActivationName | None = None,
    residual: V | Plain | None = None,
) -> V:
    """Give ``input @ weight.T + bias``.

    Parameters
    ----------
    input : array or Variable, shape (..., C)
    weight : array, Variable or PackedWeight, shape (M, C)
    bias : array or Variable, shape (M,), optional
    activation, residual
        As in `conv2d`.

    Returns
    -------
    array or Variable, shape (..., M)

    Examples
    --------
    >>> cupyops.linear(np.ones((1, 3)), np.ones((2, 3)), np.array([0.0, 1.0]))
    array([[3., 4.]])
    """
    operands = input, unpacked(weight), bias, residual
    x, w, b, r = checked_arrays("linear", Linear.operands, *operands)
    if w.ndim != 2:
        raise ValueError(f"linear: expected weight to have shape (M, C), got {w.shape}")
    if x.shape[-1:] != w.shape[1:]:
        raise ValueError(
            f"linear: expected input to have shape (..., {w.shape[1]}) for weight {w.shape}, "
            f"got {x.shape}"
        )
    if b is not None and b.shape != w.shape[:1]:
        raise ValueError(
            f"linear: expected bias to have shape {w.shape[:1]} for weight {w.shape}, got {b.shape}"
        )
    shape = (*x.shape[:-1], len(w))
    if r is not None:
        check_residual("linear", r, shape)
    last = parse_activation("linear", activation)
    if x.ndim != 2:
        rows = math.prod(x.shape[:-1])
        operands = _as_rows(input, rows), *operands[1:3], _as_rows(residual, rows)
    y: V = call_with_epilogue(Linear(last), operands)
    return y if x.ndim == 2 else cast(V, y.reshape(shape))


def _as_rows(operand: Any, rows: int) -> Any:
    return None if operand is None else operand.reshape((rows, operand.shape[-1]))
