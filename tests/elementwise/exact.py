"""The activations as functions of Decimals, and their derivatives."""

import decimal
import functools
from decimal import Decimal


@functools.cache
def _pi():
    """Gauss and Legendre's iteration, which doubles its digits at each step."""
    a, b, t = Decimal(1), Decimal("0.5").sqrt(), Decimal("0.25")
    for step in range(11):
        a, b, t = (a + b) / 2, (a * b).sqrt(), t - 2**step * ((a - b) / 2) ** 2
    return (a + b) ** 2 / (4 * t)


def _sigmoid(x):
    return 1 / (1 + (-x).exp()) if x > 0 else x.exp() / (1 + x.exp())


def _normal_cdf(x):
    if abs(x) > 45:  # where it is 0 or 1 to every digit that we keep
        return Decimal(x > 0)
    total, term, odd = 0, x, 1
    while total + term != total:
        total, odd = total + term, odd + 2
        term *= x * x / odd
    return Decimal("0.5") + total * (-x * x / 2).exp() / (2 * _pi()).sqrt()


EXACT = {
    "silu": lambda x: x * _sigmoid(x),
    "gelu": lambda x: x * _normal_cdf(x),
    "gelu by tanh": lambda x: x * _sigmoid((8 / _pi()).sqrt() * (x + Decimal("0.044715") * x**3)),
    "elu": lambda x: x if x > 0 else x.exp() - 1,
    "sigmoid": _sigmoid,
    "tanh": lambda x: 1 - 2 / (1 + (2 * x).exp()),
    "softplus": lambda x: (1 + x.exp()).ln(),
    "exp": Decimal.exp,
    "log": Decimal.ln,
    "sqrt": Decimal.sqrt,
}


def exact_derivative(function, point, positions):
    """Differentiate a function of Decimals once in the argument at each of `positions`.

    These are central differences, with digits enough for any tail that float64 can hold.
    """

    def difference(point, positions):
        if not positions:
            return function(*point)
        position, *rest = positions
        above, below = list(point), list(point)
        above[position] += step
        below[position] -= step
        return (difference(above, rest) - difference(below, rest)) / (2 * step)

    with decimal.localcontext(prec=420):
        step = Decimal("1e-20")
        return float(difference([Decimal(float(x)) for x in point], positions))
