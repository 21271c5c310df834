"""Fit the coefficients in cpu/simd/transcendental.hpp: ``python -m benchmarks.approximations``.

It needs mpmath, which comes with PyTorch.
"""

from collections.abc import Callable
from typing import Any

import mpmath as mp

_POINTS = 80
_ROUNDS = 8


def fit(function: Callable[[Any], Any], low: float, high: float, above: int, below: int) -> str:
    """Give a ratio of polynomials of these degrees that is exact at 0, and its relative error.

    Each round is linear least squares, weighted by the last round's denominator.
    """
    cosines = [mp.cospi((i + 0.5) / mp.mpf(_POINTS)) for i in range(_POINTS)]
    # Crowding the points towards 0 suits a function that flattens out.
    xs = [low + (high - low) * ((1 + c) / 2) ** (2 if below else 1) for c in cosines]
    ys, at_zero = [function(x) for x in xs], function(mp.mpf("1e-40"))
    denominator = [mp.mpf(1)]
    for _ in range(_ROUNDS if below else 1):
        rows, targets = [], []
        for x, y in zip(xs, ys, strict=True):
            weight = 1 / (y * mp.polyval(denominator[::-1], x))
            powers = [weight * x**k for k in range(1, max(above, below) + 1)]
            rows.append(powers[:above] + [-y * power for power in powers[:below]])
            targets.append(weight * (y - at_zero))
        solution = list(mp.lu_solve(mp.matrix(rows), mp.matrix(targets)))
        numerator, denominator = [at_zero, *solution[:above]], [1, *solution[above:]]
    error = max(
        abs(mp.polyval(numerator[::-1], x) / mp.polyval(denominator[::-1], x) / y - 1)
        for x, y in zip(xs, ys, strict=True)
    )
    parts = [numerator, denominator] if below else [numerator]
    text = " / ".join(", ".join(repr(float(c)) for c in part) for part in parts)
    return f"{text}  (error {float(error):.1e})"


def main() -> None:
    """Print float32's and float64's coefficients, from the lowest power up."""
    mp.mp.dps = 100
    for degree in 5, 11:
        print("growth", fit(lambda r: mp.expm1(r) / r, -0.35, 0.35, degree, 0))
    for degree in 4, 10:
        print("log1p", fit(lambda s: 2 * mp.atanh(mp.sqrt(s) / 2) / mp.sqrt(s), 0, 0.45, degree, 0))
    for degree, high in (4, 14), (9, 39):
        print("mills", fit(lambda a: mp.ncdf(-a) * mp.exp(a * a / 2), 0, high, degree, degree + 1))


if __name__ == "__main__":
    main()
