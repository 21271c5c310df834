"""The one geometry of batch, instance, group and layer normalisation."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.geometry import Shape, Triple


class Normalization(NamedTuple):
    """Which elements share their statistics, and which share a weight and a bias.

    An array of any shape is read in C order as (images, channels, pixels). A *sample* is one image
    or, if they are `pooled`, all of them. A *cell* is one channel of a sample, and a *group* is a
    run of cells with one mean and one variance. Layer normalisation has a channel and a group for
    each row, and its parameters `per_pixel`. The others have theirs per channel. Its rows make one
    image, unless they are the planes of a channels-last input.

    Attributes
    ----------
    parameters : tuple of int
        The shape of the weight and of the bias.
    rank : int
        The number of spatial axes that ``memory_format`` sees, or 0 if it does not apply.
    frozen : bool
        Whether the statistics are given and not measured. If so, a group is one pooled channel.
    reported : bool
        Whether forward also gives the statistics.
    wanted : tuple of int
        Which gradients backward gives, of the input, the weight and the bias.
    """

    sizes: Triple
    groups: int
    pooled: bool
    per_pixel: bool
    parameters: Shape
    rank: int
    eps: float
    frozen: bool = False
    reported: bool = False
    wanted: tuple[int, ...] = ()

    @property
    def cells(self) -> Triple:
        """The numbers of samples, of groups in a sample and of cells in a group."""
        images, channels, _ = self.sizes
        return 1 if self.pooled else images, self.groups, channels // max(self.groups, 1)

    @property
    def cell_size(self) -> int:
        """The number of elements in a cell."""
        images, _, pixels = self.sizes
        return images * pixels if self.pooled else pixels

    def walked(self, triple: Triple) -> Triple:
        """Order sizes or strides for a kernel, to which a pooled batch of vectors is one image."""
        return triple[::-1] if self.pooled and self.sizes[2] == 1 else triple


@functools.lru_cache(1024)
def merged_strides(sizes: Triple, shape: Shape, strides: Shape, itemsize: int) -> Triple | None:
    """Give the strides, in elements, of an array read as `sizes`; or None if that takes a copy."""
    merged, level, covered = [1, 1, 1], 2, 1
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if size == 1:
            continue
        while covered == sizes[level]:
            level, covered = level - 1, 1
        if covered == 1:
            merged[level] = stride // itemsize
        if stride != merged[level] * covered * itemsize:
            return None
        covered *= size
    return merged[0], merged[1], merged[2]


def arranged(how: Normalization, *arrays: Array | None) -> Sequence[Array | None]:
    """Give a kernel its feature maps and parameters in the order of axes that copies the least.

    Layer normalisation of whole images may take an image's elements in any order that all of these
    share. So it can take views in which the channels are the last axis.
    """
    if not how.rank or len(how.parameters) == 1:
        return arrays
    copied = _copied(how, arrays)
    if not copied:
        return arrays
    views = [None if array is None else _channels_to_end(array, how.rank) for array in arrays]
    return views if _copied(how, views) < copied else arrays


def _channels_to_end(array: Array, rank: int) -> Array:
    channels = array.ndim - rank - 1
    return array.transpose(*range(channels), *range(channels + 1, array.ndim), channels)


def _copied(how: Normalization, arrays: Sequence[Array | None]) -> int:
    """Count the elements of the arrays whose rows are neither dense nor broadcast."""
    count = 0
    for array in arrays:
        if array is not None and not array.flags.c_contiguous:
            strides = merged_strides(how.sizes, array.shape, array.strides, array.itemsize)
            if strides is None or strides[2] not in (0, 1):
                count += array.size
    return count


@np.errstate(all="ignore")
def fill_terms(
    terms: Array, centre: Array, slope: Array, offset: Array, first: Array, second: Array
) -> None:
    """Round the factors of `CombineCells` into five rows of a table, in this order. None is 0."""
    for row, values in (0, centre), (1, slope), (3, first), (4, second):
        terms[row] = 0 if values is None else values
    # What rounding takes from the centre goes to the offset.
    lost = 0 if centre is None else (terms[0] - centre) * slope
    terms[2] = lost if offset is None else lost + offset
