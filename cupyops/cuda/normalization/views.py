"""Passing arrays to the kernels where they lie, in either memory format or broadcast."""

from typing import NamedTuple

from cupyops.core.arrays import Array
from cupyops.core.layouts import channels_last_order, is_channels_last
from cupyops.core.normalization import Normalization, merged_strides
from cupyops.cuda.runtime.boundary import load, stage


class Strides(NamedTuple):
    """The elements from one image, channel and pixel to the next."""

    image: int
    channel: int
    pixel: int


class View(NamedTuple):
    """An array's memory, as a C-contiguous array, and the way through it."""

    memory: Array
    strides: Strides


ABSENT = View(None, Strides(0, 0, 0))


def read(operand: Array | None, how: Normalization) -> View:
    """View an operand, or else a copy of it."""
    return ABSENT if operand is None else _view(operand, how) or read(load(operand), how)


def staged(result: Array, how: Normalization) -> tuple[Array, View]:
    """Give an array in which to build a result, and its view. It is the result, if that will do."""
    view = _view(result, how)
    return (result, view) if view else staged(stage(result), how)


def _view(array: Array, how: Normalization) -> View | None:
    strides = merged_strides(how.sizes, array.shape, array.strides, array.itemsize)
    if strides is None:
        return None
    if 0 in array.strides:
        array = array[tuple([slice(None if stride else 1) for stride in array.strides])]
    if not array.flags.c_contiguous:
        if not is_channels_last(array):
            return None
        array = array.transpose(channels_last_order(array.ndim))
    return View(array, Strides(*how.walked(strides)))
