"""The fully connected layer."""

from cupyops.autograd.matmul import multiply_rows
from cupyops.functions.convolution.primitives import Conv
from cupyops.functions.operands import checked_arrays
from cupyops.functions.operators import operator
from cupyops.functions.signatures import Plain, V


@operator(Conv.operands)
def linear(input: V | Plain, weight: V | Plain, bias: V | Plain | None = None) -> V:
    """Give ``input @ weight.T + bias``.

    Parameters
    ----------
    input : array or Variable, shape (..., C)
    weight : array or Variable, shape (M, C)
    bias : array or Variable, shape (M,), optional

    Returns
    -------
    array or Variable, shape (..., M)

    Examples
    --------
    >>> cupyops.linear(np.ones((1, 3)), np.ones((2, 3)), np.array([0.0, 1.0]))
    array([[3., 4.]])
    """
    x, w, b = checked_arrays("linear", Conv.operands, input, weight, bias)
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
    y: V = multiply_rows(input, weight.T, bias)
    return y
