"""The fully connected layer."""

from cupyops.autograd import unwrap
from cupyops.autograd.matmul import multiply_rows
from cupyops.core.dtypes import check_floats
from cupyops.functions.signatures import Plain, V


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
    operands = {"input": input, "weight": weight} | ({} if bias is None else {"bias": bias})
    arrays = unwrap("linear", **operands)
    check_floats("linear", **dict(zip(operands, arrays, strict=True)))
    x, w = arrays[:2]
    if w.ndim != 2:
        raise ValueError(f"linear: expected weight to have shape (M, C), got {w.shape}")
    if x.shape[-1:] != w.shape[1:]:
        raise ValueError(
            f"linear: expected input to have shape (..., {w.shape[1]}) for weight {w.shape}, "
            f"got {x.shape}"
        )
    if bias is not None and arrays[2].shape != w.shape[:1]:
        raise ValueError(
            f"linear: expected bias to have shape {w.shape[:1]} for weight {w.shape}, "
            f"got {arrays[2].shape}"
        )
    y: V = multiply_rows(input, weight.T, bias)
    return y
