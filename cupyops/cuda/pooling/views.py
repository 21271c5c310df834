"""The Python side of views.cuh."""

from typing import NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.cuda.runtime.indexing import Divisor, divisor
from cupyops.cuda.runtime.strided import Loop, merged
from cupyops.cuda.runtime.views import (
    CHANNEL,
    IMAGE,
    X,
    Y,
    Z,
    has_channels_innermost,
    in_place,
    reach_of,
)
from cupyops.cuda.runtime.window_axes import HEADERS as WINDOW_HEADERS

HEADERS = (*WINDOW_HEADERS, "pooling/views.cuh")


class View(NamedTuple):
    """Where an operand's planes and pixels lie."""

    origin: np.int64
    image_stride: np.int64
    channel_stride: np.int64
    channels: Divisor
    height: Divisor
    width: Divisor
    z: int
    y: int
    x: int
    step: int
    reach: int
    is_even: bool
    has_pairs: bool
    is_interleaved: bool

    @property
    def abreast(self) -> int:
        """The planes that lie side by side: the channels if they are innermost, or else one."""
        return self.channels.value if self.is_interleaved else 1


class Viewed(NamedTuple):
    """The memory under an operand, and where its elements lie in that."""

    memory: Array
    view: View


def viewed(x: Array, rank: int) -> Viewed:
    """Describe an operand whose last `rank` axes are a plane."""
    memory, origin, shape, strides = lying = in_place(x, rank)
    pixels = merged(lying.loops[Z:]) or [Loop(1, 1)]
    is_even, step = len(pixels) == 1, pixels[-1].stride
    starts = (memory.address // x.itemsize + origin, *strides[:Z])
    view = View(
        origin=np.int64(origin * x.itemsize),
        image_stride=np.int64(strides[IMAGE] * x.itemsize),
        channel_stride=np.int64(strides[CHANNEL] * x.itemsize),
        channels=divisor(shape[CHANNEL]),
        height=divisor(shape[Y]),
        width=divisor(shape[X]),
        z=strides[Z],
        y=strides[Y],
        x=strides[X],
        step=step,
        reach=reach_of(pixels),
        is_even=is_even,
        has_pairs=is_even and step == 1 and all(start % 2 == 0 for start in starts),
        is_interleaved=x.ndim == rank + 2 and has_channels_innermost(x),
    )
    return Viewed(memory, view)
