"""Random calls of deformable convolution."""

import math

from hypothesis import strategies as st

from tests.convolution.strategies import channels
from tests.deformable import builders
from tests.operators.strategies import ranks, seeds, shapes, windows


@st.composite
def deformable_convolutions(draw, stem, work):
    rank = draw(ranks(stem))
    kernel, options, smallest = draw(windows(rank, overhang=2, longest=9 - 2 * rank))
    work //= math.prod(kernel) * 2**rank
    groups, inputs, filters = draw(channels(work // 16))
    shape = draw(shapes(rank, inputs, work // max(filters // groups, 4), smallest))
    divisors = [n for n in range(1, 9) if inputs % n == 0]
    options |= {"offset_groups": draw(st.sampled_from(divisors)), "mask": draw(st.booleans())}
    bias, seed = draw(st.booleans()), draw(seeds)
    return builders.deform_conv(shape, filters, kernel, bias, seed, groups=groups, **options)


STRATEGIES = {"deform_conv": deformable_convolutions}
