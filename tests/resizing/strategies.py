"""Random calls of interpolation and padding."""

import math

from hypothesis import strategies as st

from tests.operators.strategies import WIDEST, each_axis, seeds, shapes, spread
from tests.resizing import builders

ranks = st.sampled_from([2, 1, 3])


@st.composite
def interpolations(draw, stem, work):
    rank, channels = draw(ranks), draw(st.sampled_from([3, 1, 2, 8, 21]))
    shape = draw(shapes(rank, channels, work // 32))
    size = draw(shapes(rank, channels * shape[0], work // 32))[2:]
    filter, seed = draw(st.sampled_from(list(builders.FILTERS))), draw(seeds)
    if draw(st.booleans()):
        return builders.interpolate(shape, size, filter, seed)
    scales = tuple(
        math.ceil(100 * (m + 0.01) / n) / 100 for n, m in zip(shape[2:], size, strict=True)
    )
    return builders.interpolate(shape, None, filter, seed, scale_factor=scales)


@st.composite
def paddings(draw, stem, work):
    rank = draw(ranks)
    shape = draw(shapes(rank, draw(spread(WIDEST // 4)), work // 16))
    amounts = []
    for n in reversed(shape[-draw(st.integers(1, rank + 2)) :]):
        amounts += draw(each_axis(2, spread(min(n + 1, 4), -((n - 1) // 2 if n < 5 else 2))))
    return builders.pad(
        shape, tuple(amounts), draw(st.sampled_from(builders.PAD_MODES)), draw(seeds)
    )


STRATEGIES = {"interpolate": interpolations, "pad": paddings}
