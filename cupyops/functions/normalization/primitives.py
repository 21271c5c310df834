"""The fused forward and backward kernels of every normalisation, and their derivatives.

In each group, let ``r = (variance + eps) ** -0.5`` and ``z = r (x - mean(x))``, so that
``y = w z + b``. The Jacobian of z is symmetric: ``P v = r (v - mean(v) - z mean(z v))``. If the
statistics are frozen, it is just ``P v = r v``.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from cupyops.autograd.primitive import Primitive, Pullback, Pushforward, Result, Shaped
from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOAT64, working_dtype
from cupyops.core.geometry import Shape
from cupyops.core.layouts import Order, formatted
from cupyops.core.normalization import Normalization
from cupyops.core.roles import DATA, OPTIONAL_DATA, Role, roles
from cupyops.functions.normalization.cells import Terms, combined, moments
from cupyops.functions.terms import tangent_through_gradients, tangents_of_gradients

# Both take (x, w) first and the statistics last. The third is the bias of one, and gy of the other.
X, WEIGHT, BIAS, MEAN, VARIANCE = range(5)
GY = BIAS
STATISTIC = Role("refused", optional=True)


class Normalize(Primitive[Normalization]):
    """``w z + b`` and, if `reported`, each group's mean and variance, which have no derivative.

    The weight and the bias are in the input's working dtype. A mean and a variance are given, in
    any float dtype, just if the statistics are `frozen`.
    """

    kernel = "normalize"
    operands = roles(
        input=DATA, weight=OPTIONAL_DATA, bias=OPTIONAL_DATA, mean=STATISTIC, variance=STATISTIC
    )
    result_count = 2

    def results(self, x: Shaped, *others: Any) -> Sequence[Result | None]:
        how = self.options
        return (x.shape, x.dtype), ((2, *how.cells[:2]), FLOAT64) if how.reported else None

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return None if index else formatted(shape, self.options.rank)

    def kept_operands(self, wanted: tuple[int, ...]) -> Iterable[int]:
        constants = WEIGHT, MEAN, VARIANCE
        return (X, *constants) if _needs_input(wanted, self.options) else constants

    def derivative(self, at: Pullback) -> Sequence[Any]:
        gy, (x, w, *_) = at.upstream[0], at.operands
        x = x if _needs_input(at.wanted, self.options) else gy
        gradients = _gradients(at, self.options, x, w, gy, at.wanted)
        return [gradients[index] for index in at.wanted]

    def tangent(self, at: Pushforward) -> Sequence[Any]:
        grads = NormalizeGrads(self.options._replace(reported=False))
        operands = [*at.operands[:GY], at.results[0], *at.operands[MEAN:]]
        return tangent_through_gradients(grads, at, operands), None


class NormalizeGrads(Primitive[Normalization]):
    """The wanted ones of ``P(w gy)``, ``sum(z gy)`` and ``sum(gy)``.

    It measures the input again, which costs little in the pass that must read it anyway.
    """

    kernel = "normalize_grads"
    operands = roles(
        input=DATA, weight=OPTIONAL_DATA, upstream=DATA, mean=STATISTIC, variance=STATISTIC
    )
    result_count = 3
    adds_terms = True

    def results(self, x: Shaped, *others: Any) -> Sequence[Result | None]:
        parameter = self.options.parameters, working_dtype(x.dtype)
        results = enumerate([(x.shape, x.dtype), parameter, parameter])
        return [result if index in self.options.wanted else None for index, result in results]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return None if index else formatted(shape, self.options.rank)

    def kept_operands(self, wanted: tuple[int, ...]) -> Iterable[int]:
        return range(len(self.operands))

    def derivative(self, at: Pullback) -> Sequence[Any]:
        totals: dict[int, Any] = {}
        for index, term in self._terms(at):
            totals[index] = totals[index] + term if index in totals else term
        return [totals.get(index) for index in at.wanted]

    def tangent(self, at: Pushforward) -> Sequence[Any]:
        return tangents_of_gradients(self, at, GY, self.options.wanted)

    def _terms(self, at: Pullback) -> Iterator[tuple[int, Any]]:
        how = self.options._replace(wanted=())
        (x, w, gy, mean, variance), (ggx, ggw, ggb) = at.operands, at.upstream
        # The parameters' gradients are those of a normalisation, whose parameters these can be.
        if GY in at.wanted and (ggw is not None or ggb is not None):
            slope = 0 * ggb if ggw is None else ggw
            yield GY, at.apply(Normalize(how), x, slope, ggb, mean, variance)[0]
        if X in at.wanted and ggw is not None:
            yield X, _gradients(at, how, x, ggw, gy, [X])[X]
        if ggx is None:
            return
        if not how.frozen and (w is None or not how.per_pixel):
            yield from _by_cells(at, how, w, gy, at.wanted)
            return
        if not how.frozen and X in at.wanted:
            yield from _by_cells(at, how, None, gy * w, [X])
        if WEIGHT in at.wanted or (how.per_pixel and GY in at.wanted):
            projected = _gradients(at, how, x, None, ggx, [X])[X]
        if WEIGHT in at.wanted:
            yield WEIGHT, _gradients(at, how, x, None, gy * projected, [BIAS])[BIAS]
        if GY in at.wanted:
            yield GY, projected * w if how.per_pixel else _gradients(at, how, x, w, ggx, [X])[X]


def _by_cells(
    at: Pullback, how: Normalization, w: Any, gy: Any, wanted: Collection[int]
) -> Iterator[tuple[int, Any]]:
    """Differentiate ``sum(u P(w gy))``, where `u` is the cotangent and `w` is per channel."""
    x, u, (_, groups, cells) = at.operands[X], at.upstream[X], how.cells
    how = how._replace(per_pixel=False)
    w = None if w is None else w.reshape(1, groups, cells)

    def over_group(values: Any) -> Any:
        return values if cells == 1 else values.mean(2, keepdims=True)

    def weighted(values: Any) -> Any:
        return values if w is None else values * w

    of_u = moments(at, how, x, u)
    mean = over_group(of_u.mean)
    apart = of_u.mean - mean
    r2 = 1 / (over_group(of_u.variance + apart * apart) + how.eps)
    r = r2**0.5
    # A name such as `uz` is the mean of that product: over a group or, after `cell_`, over a cell.
    u1 = over_group(of_u.other_mean)
    uz = r * over_group(of_u.covariance + apart * of_u.other_mean)
    if GY in wanted:
        gain = weighted(r)
        loss = -gain
        yield GY, combined(at, how, Terms(x, loss * (r * uz), mean, loss * u1, u, gain))
    if X not in wanted and WEIGHT not in wanted:
        return
    of_g, ug = moments(at, how, x, gy), moments(at, how, u, gy).covariance
    cell_gz = r * (of_g.covariance + apart * of_g.other_mean)
    cell_gpu = r * (ug + (of_u.other_mean - u1) * of_g.other_mean - uz * cell_gz)
    if WEIGHT in wanted:
        yield WEIGHT, cell_gpu.sum(0).reshape(how.parameters) * how.cell_size
    if X in wanted:
        g1, gz, gpu = (over_group(weighted(v)) for v in (of_g.other_mean, cell_gz, cell_gpu))
        of_first, of_second = -r2 * gz, -r2 * uz
        slope, offset = r2 * (2 * r * gz * uz - gpu), -(of_first * u1 + of_second * g1)
        terms = Terms(x, slope, mean, offset, u, of_first, gy, weighted(of_second))
        yield X, combined(at, how, terms)


def _gradients(
    at: Pullback, how: Normalization, x: Any, w: Any, gy: Any, wanted: Iterable[int]
) -> tuple[Any, ...]:
    how = how._replace(reported=False, wanted=tuple(wanted))
    return at.apply(NormalizeGrads(how), x, w, gy, *at.operands[MEAN:])


def _needs_input(wanted: Collection[int], how: Normalization) -> bool:
    """Tell whether these gradients depend on the input. If not, any array may stand in for it."""
    return WEIGHT in wanted or (X in wanted and not how.frozen)
