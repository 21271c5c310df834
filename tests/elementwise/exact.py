"""The activations as functions of Decimals, and their derivatives."""

import decimal
from decimal import Decimal

EXACT = {
    "sigmoid": lambda x: 1 / (1 + (-x).exp()),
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
