"""Hypothesis strategies for shapes that cross vector widths and tiles, which the families share.

Each entry of a family's `STRATEGIES` takes a stem, and the most multiply-adds that a call may
need; larger draws are cut down to it.
"""

import math

from hypothesis import strategies as st

from cupyops.functions.operators import OPERATORS
from tests.operators.window_axes import pad_pairs

WIDEST = 70
seeds = st.integers(0, 2**16)


def spread(high, low=1):
    """Hypothesis favours its first choice, so put the middle of the range first."""
    return st.sampled_from(sorted(range(low, high + 1), key=lambda n: abs(2 * n - low - high)))


def ranks(stem):
    """Draw any rank in which the operator is declared."""
    return st.sampled_from([rank for rank in (2, 1, 3) if f"{stem}{rank}d" in OPERATORS])


def each_axis(rank, strategy):
    return st.tuples(*[strategy] * rank)


@st.composite
def shapes(draw, rank, channels, elements, smallest=(1, 1, 1)):
    """Draw (N, C, ...). Rows are cut last, since they meet the vector loops."""
    limits = (5, 20, WIDEST)[-rank:]
    sizes = [draw(st.integers(1, 3)), *(draw(spread(limit)) for limit in limits)]
    floors = [1, *smallest[-rank:]]
    sizes = list(map(max, sizes, floors))
    for axis, floor in enumerate(floors):
        while channels * math.prod(sizes) > elements and sizes[axis] > floor:
            sizes[axis] -= 1
    return (sizes[0], channels, *sizes[1:])


@st.composite
def windows(draw, rank, dilated=True, overhang=0, longest=7):
    """Draw a kernel, its options, and the smallest input that fits it.

    Half the draws are the regular windows of real networks, which have kernels of their own.
    """
    longest = min(longest, 5 if rank == 3 else 7)
    if draw(st.booleans()):
        size = draw(st.sampled_from([n for n in (3, 2, 1, 5, 7) if n <= longest]))
        kernel = (draw(st.sampled_from([size, 1])), size, size)[-rank:]
        stride, dilation = draw(st.integers(1, 2)), (1,) * rank
        padding = draw(st.sampled_from([tuple((k - 1) // 2 for k in kernel), 0]))
    else:
        kernel = draw(each_axis(rank, spread(longest)))
        stride = draw(each_axis(rank, spread(4)))
        dilation = draw(each_axis(rank, st.integers(1, 3 if dilated else 1)))
        padding = tuple(
            draw(each_axis(2, st.integers(0, (k - 1) * d + overhang)))
            for k, d in zip(kernel, dilation, strict=True)
        )
    axes = zip(kernel, dilation, pad_pairs(padding, rank), strict=True)
    smallest = tuple(max((k - 1) * d + 1 - sum(pads), 1) for k, d, pads in axes)
    options = {"stride": stride, "padding": padding} | ({"dilation": dilation} if dilated else {})
    return kernel, options, smallest
