"""Broadcasting, and the sums and means that undo it."""

from cupyops.autograd import Operand, call, reductions, unwrap
from cupyops.autograd.shapes import astype, check_integers
from cupyops.autograd.variable import check_real
from cupyops.core.arguments import Size, check_result_size, flag
from cupyops.core.arrays import native_dtype
from cupyops.core.roles import ANY_DATA, REAL_DATA, roles
from cupyops.functions.operands import checked_arrays
from cupyops.functions.operators import operator

_ANY = roles(input=ANY_DATA)


@operator(roles(input=REAL_DATA))
def broadcast_to(input: Operand, shape: Size) -> Operand:
    """Repeat the input to fill a shape, by NumPy's rules. The result is a copy, not a view.

    Examples
    --------
    >>> cupyops.broadcast_to(np.array([1.0, 2.0]), (2, 2))
    array([[1., 2.],
           [1., 2.]])
    """
    (x,) = unwrap("broadcast_to", input=input)
    check_real("broadcast_to", "input", x)
    sizes = check_integers("broadcast_to", "shape", shape)
    pairs = zip(reversed(x.shape), reversed(sizes), strict=False)
    if len(sizes) < x.ndim or min(sizes, default=0) < 0 or any(n not in (1, m) for n, m in pairs):
        raise ValueError(
            f"broadcast_to: expected shape to be one that {x.shape} broadcasts to, got {shape}"
        )
    check_result_size("broadcast_to", sizes)
    view: Operand = call(reductions.Broadcast(sizes), input)
    return astype(view, native_dtype(x))


@operator(_ANY)
def sum(input: Operand, axis: Size | None = None, keepdims: bool = False) -> Operand:
    """Add up the elements along some axes, or all. Long sums lose no precision.

    Examples
    --------
    >>> cupyops.sum(np.ones((2, 3)), axis=1)
    array([3., 3.])
    """
    checked_arrays("sum", _ANY, input)
    return reductions.total(input, axis, flag("sum", "keepdims", keepdims))


@operator(_ANY)
def mean(input: Operand, axis: Size | None = None, keepdims: bool = False) -> Operand:
    """Average the elements along some axes, or all.

    Examples
    --------
    >>> cupyops.mean(np.array([[1.0, 2.0]]), axis=1, keepdims=True)
    array([[1.5]])
    """
    checked_arrays("mean", _ANY, input)
    return reductions.mean(input, axis, flag("mean", "keepdims", keepdims))
