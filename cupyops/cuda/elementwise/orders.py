"""Seeing arrays in the order that a result has in memory."""

from cupyops.core.arrays import Array
from cupyops.core.layouts import Order


def arranged(order: Order, *arrays: Array) -> tuple[Array, ...]:
    """Give views whose axes are in `order`. An array that is dense in it becomes C-ordered."""
    return arrays if order is None else tuple(array.transpose(order) for array in arrays)
