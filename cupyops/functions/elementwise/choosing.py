"""Choosing each element from one of two operands."""

from __future__ import annotations

from cupyops.autograd import call
from cupyops.autograd.choosing import Extreme, Where, broadcasting
from cupyops.autograd.routines import converted
from cupyops.core.arguments import Real
from cupyops.core.arrays import on_device
from cupyops.core.dtypes import BOOL
from cupyops.core.roles import REAL_DATA, Role, roles
from cupyops.functions.operands import beside_constants, is_recorded
from cupyops.functions.operators import operator
from cupyops.functions.signatures import Plain, V

_PAIR = roles(x=REAL_DATA, y=REAL_DATA)


@operator(roles(condition=Role("ignored", "fiub"), **_PAIR))
def where(condition: V | Plain, x: V | Plain | Real, y: V | Plain | Real) -> V:
    """Give `x` where the condition is true or nonzero, and `y` elsewhere.

    The three broadcast to the result's shape. Each gradient is zero where its operand was passed
    over.

    Examples
    --------
    >>> x = np.array([-1.0, 2.0])
    >>> cupyops.where(x > 0, x, 0)
    array([0., 2.])
    """
    if isinstance(condition, bool):
        raise TypeError(
            f"where: expected condition to be an array, got {condition}; between two Variables "
            "== and != test identity, so compare with one's .array"
        )
    mask, x, y = broadcasting("where", condition=condition, x=x, y=y)
    mask = getattr(mask, "array", mask)
    if mask.dtype != BOOL or is_recorded(x) or is_recorded(y):
        with on_device(mask):
            mask = converted(mask, BOOL)  # a copy, which the caller cannot change before backward
    result: V = call(Where(mask), beside_constants(x, condition), y)
    return result


@operator(_PAIR)
def maximum(x: V | Plain | Real, y: V | Plain | Real) -> V:
    """Give the larger of each pair of elements, or NaN if either is.

    The two broadcast to the result's shape. Equal elements each get half of the gradient.

    Examples
    --------
    >>> cupyops.maximum(np.array([-1.0, 2.0]), 0.5)
    array([0.5, 2. ])
    """
    result: V = call(Extreme(larger=True, share=0.5), *broadcasting("maximum", x=x, y=y))
    return result


@operator(_PAIR)
def minimum(x: V | Plain | Real, y: V | Plain | Real) -> V:
    """Give the smaller of each pair of elements, by the rules of `maximum`.

    Examples
    --------
    >>> cupyops.minimum(np.array([-1.0, 2.0]), np.array([[0.0], [3.0]]))
    array([[-1.,  0.],
           [-1.,  2.]])
    """
    result: V = call(Extreme(larger=False, share=0.5), *broadcasting("minimum", x=x, y=y))
    return result
