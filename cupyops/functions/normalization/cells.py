"""Moments of each cell, and combinations with a factor for each. Each is the other's derivative.

Moments and factors are small float64 arrays, with the shape of `Normalization.cells`. Between these
two primitives, any derivative of a normalisation is arithmetic on such arrays.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from cupyops.autograd.primitive import Primitive, Pullback, Pushforward, Results, Shaped
from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOAT64
from cupyops.core.geometry import Shape
from cupyops.core.layouts import Order, formatted
from cupyops.core.normalization import Normalization
from cupyops.core.roles import DATA, OPTIONAL_DATA, roles
from cupyops.functions.terms import total


class Moments(NamedTuple):
    """The results of `CellMoments`."""

    mean: Any
    variance: Any
    other_mean: Any
    covariance: Any


class Terms(NamedTuple):
    """The operands of `CombineCells`."""

    input: Any
    slope: Any
    centre: Any = None
    offset: Any = None
    first: Any = None
    first_factor: Any = None
    second: Any = None
    second_factor: Any = None


INPUT, SLOPE, CENTRE, OFFSET, FIRST, FIRST_FACTOR, SECOND, SECOND_FACTOR = range(8)


class CellMoments(Primitive[Normalization]):
    """In each cell: the input's mean and variance, the other's mean, and their covariance."""

    kernel = "cell_moments"
    operands = roles(input=DATA, other=DATA)
    result_count = len(Moments._fields)
    kept_results = (0, 2)

    def results(self, x: Shaped, other: Shaped) -> Results:
        return [(self.options.cells, FLOAT64)] * self.result_count

    def kept_operands(self, wanted: tuple[int, ...]) -> Iterable[int]:
        return 0, 1

    def derivative(self, at: Pullback) -> Sequence[Any]:
        (x, other), (mean, other_mean) = at.operands, at.kept_results
        zero, size = 0 * next(g for g in at.upstream if g is not None), self.options.cell_size
        g = Moments(*[zero if g is None else g / size for g in at.upstream])
        offset = g.mean - g.covariance * other_mean
        terms = (
            Terms(x, 2 * g.variance, mean, offset, other, g.covariance),
            Terms(x, g.covariance, mean, g.other_mean),
        )
        return [combined(at, self.options, terms[index]) for index in at.wanted]

    def tangent(self, at: Pushforward) -> Sequence[Any]:
        how, (x, other), (x_moves, other_moves) = self.options, at.operands, at.tangents
        mean = variance = other_mean = covariance = None
        if x_moves is not None:
            of_x = moments(at, how, x, x_moves)
            covariance = moments(at, how, other, x_moves).covariance
            mean, variance = of_x.other_mean, 2 * of_x.covariance
        if other_moves is not None:
            of_other = moments(at, how, x, other_moves)
            other_mean, covariance = of_other.other_mean, total([covariance, of_other.covariance])
        return mean, variance, other_mean, covariance


class CombineCells(Primitive[Normalization]):
    """``slope * (input - centre) + offset + first_factor * first + second_factor * second``.

    The factors, the centre and the offset have one value for each cell, or one for each group. What
    is None is zero, and there is a `second` only beside a `first`.
    """

    kernel = "combine_cells"
    operands = roles(input=DATA, slope=DATA, **dict.fromkeys(Terms._fields[2:], OPTIONAL_DATA))
    adds_terms = True

    def results(self, x: Shaped, *others: Any) -> Results:
        return [(x.shape, x.dtype)]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return formatted(shape, self.options.rank)

    def kept_operands(self, wanted: tuple[int, ...]) -> Iterable[int]:
        return range(len(self.operands))

    def derivative(self, at: Pullback) -> Sequence[Any]:
        how, (gy,), terms = self.options, at.upstream, Terms(*at.operands)
        if {SLOPE, CENTRE, OFFSET}.intersection(at.wanted):
            of_input = moments(at, how, terms.input, gy)

        def gradient(index: int) -> Any:
            if index in (INPUT, FIRST, SECOND):
                return combined(at, how, Terms(gy, terms[index + 1]))
            if index == OFFSET:
                average = of_input.other_mean
            elif index == CENTRE:
                average = -terms.slope * of_input.other_mean
            elif index == SLOPE:
                average = _mean_product(of_input, terms.centre)
            else:
                average = _mean_product(moments(at, how, terms[index - 1], gy))
            sums = average * how.cell_size
            return sums if sums.shape == terms[index].shape else sums.sum(2, keepdims=True)

        return [gradient(index) for index in at.wanted]

    def tangent(self, at: Pushforward) -> Sequence[Any]:
        terms, moves = Terms(*at.operands), Terms(*at.tangents)
        shift = total([moves.offset, None if moves.centre is None else -terms.slope * moves.centre])
        parts = [
            Terms(moves[index], terms[index + 1])
            for index in (INPUT, FIRST, SECOND)
            if moves[index] is not None
        ] + [
            Terms(terms[index], moves[index + 1], terms.centre if index == INPUT else None)
            for index in (INPUT, FIRST, SECOND)
            if moves[index + 1] is not None
        ]
        if shift is not None:
            parts.append(Terms(terms.input, 0 * shift, None, shift))
        return [total(combined(at, self.options, part) for part in parts)]


def moments(at: Pullback | Pushforward, how: Normalization, x: Any, other: Any) -> Moments:
    """Apply `CellMoments`, in a derivative rule."""
    return Moments(*at.apply(CellMoments(how), x, other))


def combined(at: Pullback | Pushforward, how: Normalization, terms: Terms) -> Any:
    """Apply `CombineCells`, in a derivative rule."""
    return at.apply(CombineCells(how), *terms)[0]


def _mean_product(of: Moments, centre: Any = None) -> Any:
    return of.covariance + (of.mean if centre is None else of.mean - centre) * of.other_mean
