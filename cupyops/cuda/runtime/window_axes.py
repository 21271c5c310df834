"""The Python side of window_axes.cuh."""

import functools
import math
from typing import Any, NamedTuple

from cupyops.core.geometry import AdaptiveWindow, Triple, Window
from cupyops.cuda.runtime.indexing import Divisor, divisor
from cupyops.cuda.runtime.launch import BASICS, blocks_for, index_type

HEADERS = (*BASICS, "runtime/planes.cuh", "runtime/window_axes.cuh")


class Axis(NamedTuple):
    """One axis of a fixed or adaptive window."""

    input: Divisor
    output: Divisor
    kernel: Divisor
    stride: Divisor
    dilation: Divisor
    gcd: Divisor
    period: Divisor
    inverse: int
    before: int
    after: int
    adaptive: bool


class Windows(NamedTuple):
    """A fixed or adaptive window, prepared so that kernels need not divide."""

    z: Axis
    y: Axis
    x: Axis
    inputs: int
    outputs: int


class Tiles(NamedTuple):
    """How many tiles a plane has along each axis, and how many there are in all planes."""

    z: Divisor
    y: Divisor
    x: Divisor
    abreast: Divisor
    total: int


@functools.lru_cache(maxsize=1024)
def prepare(window: Window | AdaptiveWindow) -> Windows:
    """Describe a window to the kernels."""
    if isinstance(window, Window):
        z, y, x = map(_axis, *window[1:])
    else:
        sizes = zip(window.input, window.output, strict=True)
        z, y, x = (_axis(n, m, 1, 1, 1, 0, 0)._replace(adaptive=True) for n, m in sizes)
    return Windows(z, y, x, math.prod(window.input), math.prod(window.output))


def index_for(window: Window | AdaptiveWindow, *counts: Any) -> Any:
    """Choose the `Index` for a window, and for the counts and structs that go with it."""
    products = (axis.period.value * axis.inverse for axis in prepare(window)[:3])
    return index_type(window, *products, *counts)


def output_tiles(window: Window, planes: int, tile: Triple, abreast: int = 1) -> Tiles:
    """Cover the output with tiles."""
    return _tiles(*map(blocks_for, window.output, tile), planes=planes, abreast=abreast)


def input_tiles(window: Window, planes: int, tile: Triple, stride: Triple, abreast: int) -> Tiles:
    """Cover the input with tiles that start where a window would, so that their taps are fixed."""
    axes = zip(window.input, window.before, stride, strict=True)
    spans = (n + before % s for n, before, s in axes)
    return _tiles(*map(blocks_for, spans, tile), planes=planes, abreast=abreast)


def square_window(window: Window | AdaptiveWindow) -> tuple[int, int] | None:
    """Give the size and stride of a window that is square and undilated in its last two axes."""
    if not isinstance(window, Window) or window.dilation[1:] != (1, 1):
        return None
    along_y, along_x = zip(window.kernel[1:], window.stride[1:], strict=True)
    return along_x if along_x == along_y else None


def _tiles(z: int, y: int, x: int, *, planes: int, abreast: int) -> Tiles:
    return Tiles(divisor(z), divisor(y), divisor(x), divisor(abreast), planes * z * y * x)


def _axis(n: int, m: int, kernel: int, stride: int, dilation: int, before: int, after: int) -> Axis:
    gcd = math.gcd(stride, dilation)
    period = dilation // gcd
    return Axis(
        divisor(n),
        divisor(m),
        divisor(kernel),
        divisor(stride),
        divisor(dilation),
        divisor(gcd),
        divisor(period),
        pow(stride // gcd, -1, period),
        before,
        after,
        adaptive=False,
    )
