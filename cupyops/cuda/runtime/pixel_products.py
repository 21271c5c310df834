"""Products of matrices that have a column for each pixel, as convolutions need them.

Such matrices are (group, image, row, pixel), in any layout that cuBLAS takes. Where the pixels of
several images follow one another, as they do with the channels last, they count as one image.
"""

import math
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from cupyops.core.arrays import Array
from cupyops.core.dtypes import working_dtype
from cupyops.core.layouts import is_channels_last
from cupyops.cuda.runtime.boundary import empty
from cupyops.cuda.runtime.channels_last import store_channels_last
from cupyops.cuda.runtime.cublas import matmul
from cupyops.cuda.runtime.launch import blocks_for
from cupyops.cuda.runtime.planes import channels_moved
from cupyops.cuda.runtime.sums import sum_into, sum_over

# Smaller images make products too thin to take one by one.
SMALLEST_IMAGE = 64
# A weight gradient is a small matrix of long sums, which fills the card only if they are cut up.
SHORTEST_SEGMENT = 512
# So many sums give each multiprocessor of a large card a tile or more.
MOST_PARTIAL_SUMS = 2**21
# Tensor cores are fastest on runs of float16 that fill multiples of 16 bytes.
_SEGMENT_MULTIPLE = 8
# Adding up this many parts reads as many sectors as scattering their total writes.
_FEWEST_PARTS_TO_SCATTER = 8

Pair: TypeAlias = tuple[Array, Array]


def pixel_runs(batch: int, pixels: int, most: int) -> list[range]:
    """Cut a batch's pixels into runs of at most `most`: whole images, or else parts of one."""
    span = max(most // max(pixels, 1), 1) * pixels
    step, total = max(min(most, span), 1), batch * pixels
    return [
        range(first, min(first + step, start + span, total))
        for start in range(0, total, max(span, 1))
        for first in range(start, start + span, step)
    ]


def holds_matrices(images: Array, smallest_image: int = SMALLEST_IMAGE) -> bool:
    """Say whether (N, C, ...) makes one matrix, or one for each image and those large enough."""
    large = len(images) == 1 or math.prod(images.shape[2:]) >= smallest_image
    return is_channels_last(images) or (images.flags.c_contiguous and large)


def matrices(images: Array, groups: int, run: range) -> Array:
    """View one of the `pixel_runs` of (N, C, ...), which is C-ordered or channels-last."""
    batch, rows, pixels = len(images), images.shape[1] // groups, math.prod(images.shape[2:])
    if is_channels_last(images):
        by_pixel = channels_moved(images).reshape(1, batch * pixels, groups, rows)
        return by_pixel[:, run.start : run.stop].transpose(2, 0, 3, 1)
    image, pixel = divmod(run.start, pixels)
    some = images.reshape(batch, groups, rows, pixels)[image : blocks_for(run.stop, pixels)]
    return some[..., pixel : pixel + len(run)].swapaxes(0, 1)


def new_matrices(
    like: Array, groups: int, rows: int, pixels: int, by_pixel: bool, dtype: object = None
) -> Array:
    """Allocate one image's, with contiguous columns if `by_pixel`. Kernels take their `base`."""
    if by_pixel:
        return empty(like, (groups, 1, pixels, rows), dtype).swapaxes(2, 3)
    return empty(like, (groups, 1, rows, pixels), dtype)


def mix_rows(weights: Array, source: Array, target: Array) -> None:
    """Multiply each pixel of `source` by (group, row of `target`, row of `source`)."""
    matmul(weights[:, None], *_in_equal_images(source, target))


def weight_grad(pairs: Iterable[Pair], by_pixel: bool, gw: Array) -> None:
    """Sum the products of each gradient's matrices with its columns into a C-ordered `gw`.

    Columns `by_pixel` list the channels within each tap, and others the taps within each channel.
    """
    (filters, channels), taps = gw.shape[:2], math.prod(gw.shape[2:])
    reordered = by_pixel and min(channels, taps) > 1
    parts = None
    for gy, columns in (piece for pair in pairs for piece in _in_segments(*pair)):
        groups, count = gy.shape[:2]
        if parts is None:
            shape = (groups, count, filters // groups, channels * taps)
            dtype = working_dtype(gw.dtype)
            is_whole = count == 1 and dtype == gw.dtype and not reordered
            parts = gw.reshape(shape) if is_whole else empty(gw, shape, dtype)
            matmul(gy, columns.swapaxes(2, 3), parts)
            continue
        for first in range(0, count, parts.shape[1]):
            left, right = (x[:, first : first + parts.shape[1]] for x in (gy, columns))
            matmul(left, right.swapaxes(2, 3), parts[:, : left.shape[1]], add=True)
    if parts is not None and parts.base() is not gw.base():
        _add_parts(parts, reordered, gw.reshape(filters, channels, taps))


def _add_parts(parts: Array, reordered: bool, gw: Array) -> None:
    """Fill (filter, channel, tap) from (group, part, filter, row)."""
    (groups, count, filters, rows), (_, channels, taps) = parts.shape, gw.shape
    if reordered and count < _FEWEST_PARTS_TO_SCATTER:
        total = sum_over(parts, 1) if count > 1 else parts
        store_channels_last(total.reshape(len(gw), taps, channels), gw)
    elif reordered:
        by_tap = gw.reshape(groups, filters, channels, taps).swapaxes(2, 3)
        sum_into(parts.reshape(groups, count, filters, taps, channels), (1,), by_tap)
    else:
        sum_into(parts, (1,), gw.reshape(groups, filters, rows))


def _in_segments(gy: Array, columns: Array) -> Iterator[Pair]:
    """Give batches of products that fill the card, with segments of the pixels as their images."""
    gy, columns = _in_equal_images(gy, columns)
    groups, images, filters, pixels = gy.shape
    most = max(MOST_PARTIAL_SUMS // (groups * filters * columns.shape[2]), 1)
    count = min(pixels // SHORTEST_SEGMENT, most)
    # A call has one batch axis, so segments pay only if they far outnumber what they displace.
    if count < 2 * max(groups, images):
        for first in range(0, images, most):
            yield gy[:, first : first + most], columns[:, first : first + most]
        return
    exact = (n for n in range(count, count // 2, -1) if pixels % (n * _SEGMENT_MULTIPLE) == 0)
    count = next(exact, count)
    even = pixels - pixels % (count * _SEGMENT_MULTIPLE)
    for image in range(images):
        yield _split(gy[:, image, :, :even], count), _split(columns[:, image, :, :even], count)
    if even < pixels:
        yield gy[..., even:], columns[..., even:]


def _in_equal_images(a: Array, b: Array) -> Pair:
    """Where one has a single image, cut it into the other's."""
    images = max(a.shape[1], b.shape[1])
    a, b = (x if x.shape[1] == images else _split(x[:, 0], images) for x in (a, b))
    return a, b


def _split(x: Array, images: int) -> Array:
    """View (group, row, pixel) as so many images."""
    return x.split(images).swapaxes(1, 2)
