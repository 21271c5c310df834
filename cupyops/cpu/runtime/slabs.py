"""Cutting a windowed kernel's call into slabs, so that no large array is ever converted whole.

A kernel that must convert an operand or a result (float16, above all) runs once for each slab::

    for part, inputs, outputs in by_outputs(window, len(x), x.shape[1], y.shape[1]):
        kernel(x[inputs], part, y[outputs])

Its copies then stay in cache. A slab is a run of images, or else of the outermost spatial axis
of one image. The cuts depend on shapes alone, so the thread count cannot change a result.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from cupyops.core.geometry import Triple, Window

# The elements of input and output together that one slab aims at.
SLAB_ELEMENTS = 1 << 20
# A run is at least this many times its halo, which is converted twice.
_HALOS_PER_RUN = 4
# A run has a multiple of this many windows, so that it cuts none of Winograd's tiles.
_WINDOWS_PER_STEP = 4


class Slab(NamedTuple):
    """A smaller window, and the indices of its parts of two arrays shaped (N, C, *spatial)."""

    window: Window
    input: tuple[slice, ...]
    output: tuple[slice, ...]


class _Axis(NamedTuple):
    input: int
    output: int
    span: int
    stride: int
    before: int
    after: int


_Runs: TypeAlias = Iterable[tuple[slice, slice]]  # of the inputs and the outputs along one axis


def by_outputs(
    window: Window, batch: int, input_channels: int, output_channels: int
) -> tuple[Slab, ...]:
    """Put each output in exactly one slab, with every input that it reads.

    This serves convolution and pooling, and a weight gradient as the sum of the slabs' own.
    """
    return _slabs(_output_runs, window, batch, input_channels, output_channels, SLAB_ELEMENTS)


def by_inputs(
    window: Window, batch: int, input_channels: int, output_channels: int
) -> tuple[Slab, ...]:
    """Put each input in exactly one slab, with every output that reads it: for transposes.

    A slab's window sees its neighbours' inputs as padding. So it does not serve an average whose
    divisor leaves the padding out.
    """
    return _slabs(_input_runs, window, batch, input_channels, output_channels, SLAB_ELEMENTS)


@functools.lru_cache(256)
def _slabs(
    runs: Callable[[_Axis, int], _Runs],
    window: Window,
    batch: int,
    input_channels: int,
    output_channels: int,
    most: int,
) -> tuple[Slab, ...]:
    image = input_channels * math.prod(window.input) + output_channels * math.prod(window.output)
    long_axes = [i for i in range(3) if max(window.input[i], window.output[i]) > 1]
    if image <= most or not long_axes or not batch:
        step = _even_run(max(batch, 1), most // max(image, 1))
        images = [(slice(start, start + step),) for start in range(0, max(batch, 1), step)]
        return tuple(Slab(window, index, index) for index in images)

    i = long_axes[0]
    span = (window.kernel[i] - 1) * window.dilation[i] + 1
    axis = _Axis(
        window.input[i], window.output[i], span, window.stride[i], window.before[i], window.after[i]
    )
    halo = (span - 1) // axis.stride
    count = _even_run(axis.output, max(axis.output * most // image, _HALOS_PER_RUN * halo))
    count += -count % _WINDOWS_PER_STEP if halo else 0
    parts = [(_narrowed(window, i, axis, *run), *run) for run in runs(axis, count)]
    whole = (slice(None),) * (i - 2 + window.rank)  # the channels, and spatial axes of length one
    return tuple(
        Slab(part, (slice(n, n + 1), *whole, inputs), (slice(n, n + 1), *whole, outputs))
        for n in range(batch)
        for part, inputs, outputs in parts
    )


def _even_run(count: int, most: int) -> int:
    """Give the length of the fewest equal runs, of 1 to `most`, that cover `count`."""
    return -(-count // -(-count // max(most, 1)))


def _output_runs(axis: _Axis, count: int) -> _Runs:
    # Windows that start past the input stay with the last that does not, so no slab's is empty.
    starts_inside = min(axis.output, (axis.input - 1 + axis.before) // axis.stride + 1)
    for first, stop in itertools.pairwise([*range(0, starts_inside, count), axis.output]):
        start = max(first * axis.stride - axis.before, 0)
        end = min(max(_end_of(axis, stop), start + 1), axis.input)
        yield slice(start, end), slice(first, stop)


def _input_runs(axis: _Axis, count: int) -> _Runs:
    for start, end in itertools.pairwise([*range(0, axis.input, count * axis.stride), axis.input]):
        reaching = max((start + axis.before - axis.span) // axis.stride + 1, 0)
        # Padding cannot be negative, so where no window reads `start`, begin with one before it.
        first = min(reaching, (start + axis.before) // axis.stride, axis.output - 1)
        stop = min((end - 1 + axis.before) // axis.stride + 1, axis.output)
        yield slice(start, end), slice(first, stop)


def _end_of(axis: _Axis, outputs: int) -> int:
    """Give the position just past the last input of the first `outputs` windows."""
    return (outputs - 1) * axis.stride + axis.span - axis.before


def _narrowed(window: Window, i: int, axis: _Axis, inputs: slice, outputs: slice) -> Window:
    def with_value(values: Triple, value: int) -> Triple:
        depth, height, width = [value if j == i else old for j, old in enumerate(values)]
        return depth, height, width

    padded_end = min(_end_of(axis, outputs.stop), axis.input + axis.after)
    return window._replace(
        input=with_value(window.input, inputs.stop - inputs.start),
        output=with_value(window.output, outputs.stop - outputs.start),
        before=with_value(window.before, inputs.start + axis.before - outputs.start * axis.stride),
        after=with_value(window.after, max(padded_end - inputs.stop, 0)),
    )
