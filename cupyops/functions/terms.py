"""What the derivative rules share that add up several terms."""

import functools
import operator
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from cupyops.autograd.primitive import Primitive, Pullback, Pushforward


def replaced(operands: Sequence[Any], index: int, value: Any) -> list[Any]:
    """Give the operands with another value in one place."""
    return [*operands[:index], value, *operands[index + 1 :]]


def total(terms: Iterable[Any]) -> Any:
    """Add up terms, in which None stands for zero."""
    present = [term for term in terms if term is not None]
    return functools.reduce(operator.add, present) if present else None


def totals(terms: Iterable[Sequence[Any]], wanted: Sequence[int]) -> list[Any]:
    """Add up the wanted gradients of each term, in which None stands for zero."""
    sums: dict[int, Any] = {}
    for gradients in terms:
        for index in wanted:
            if (gradient := gradients[index]) is not None:
                sums[index] = sums[index] + gradient if index in sums else gradient
    return [sums.get(index) for index in wanted]


def tangent_through_gradients(grads: Primitive[Any], at: Pushforward, operands: list[Any]) -> Any:
    """Give a result's tangent from the primitive for its gradients, which is linear in ``gy``.

    `operands` are those of `grads`, with the result itself in the place of ``gy``.
    """
    gy = next(index for index, operand in enumerate(operands) if operand is at.results[0])
    moves = at.tangents[: grads.result_count]
    return grads.derivative(Pullback((gy,), moves, operands, (), at.apply))[0]


def tangents_of_gradients(
    grads: Primitive[Any], at: Pushforward, gy: int, wanted: Collection[int]
) -> list[Any]:
    """Give the tangents of gradients in the `wanted` operands. Operand `gy` is the upstream one.

    Second derivatives are symmetric, so the reverse rule serves for the operands before that.
    """
    moves, count = at.tangents[:gy], grads.result_count
    terms: list[Sequence[Any]] = []
    if at.tangents[gy] is not None:
        terms.append(at.apply(grads, *replaced(at.operands, gy, at.tangents[gy])))
    curved = tuple(index for index in sorted(wanted) if index < gy)
    if curved and any(move is not None for move in moves):
        upstream = [*moves, *[None] * (count - gy)]
        found = grads.derivative(Pullback(curved, upstream, at.operands, (), at.apply))
        terms.append(list(map(dict(zip(curved, found, strict=True)).get, range(count))))
    return totals(terms, range(count))
