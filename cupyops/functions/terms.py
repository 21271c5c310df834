"""What the derivative rules share that add up several terms."""

from collections.abc import Iterable, Sequence
from typing import Any


def replaced(operands: Sequence[Any], index: int, value: Any) -> list[Any]:
    """Give the operands with another value in one place."""
    return [*operands[:index], value, *operands[index + 1 :]]


def totals(terms: Iterable[Sequence[Any]], wanted: Sequence[int]) -> list[Any]:
    """Add up the wanted gradients of each term, in which None stands for zero."""
    sums: dict[int, Any] = {}
    for gradients in terms:
        for index in wanted:
            if (gradient := gradients[index]) is not None:
                sums[index] = sums[index] + gradient if index in sums else gradient
    return [sums.get(index) for index in wanted]
