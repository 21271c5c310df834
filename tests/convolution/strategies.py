"""Random calls of convolution and its transpose."""

import math

from hypothesis import strategies as st

from tests.convolution import builders
from tests.operators.strategies import WIDEST, ranks, seeds, shapes, spread, windows
from tests.operators.window_axes import pad_pairs, per_axis


@st.composite
def channels(draw, products):
    """Draw groups, channels and filters, from depthwise to dense, with at most `products` pairs."""
    widest = draw(st.sampled_from([WIDEST, 1, 8]))
    width, filters = draw(spread(widest)), draw(spread(max(widest, 2)))
    groups = draw(spread(WIDEST // max(width, filters)))
    while groups * width * filters > max(products, 1):
        groups, width, filters = (max(n * 3 // 4, 1) for n in (groups, width, filters))
    return groups, groups * width, groups * filters


@st.composite
def convolutions(draw, stem, work):
    rank = draw(ranks(stem))
    kernel, options, smallest = draw(windows(rank, overhang=2))
    work //= math.prod(kernel)
    groups, inputs, filters = draw(channels(work // 16))
    if stem == "conv_transpose":
        steps = per_axis(options["stride"], rank)
        options["output_padding"] = tuple(draw(st.integers(0, step - 1)) for step in steps)
        pads = pad_pairs(options["padding"], rank)
        smallest = tuple(
            sum(pad) // step + 2 * any(pad) or 1 for pad, step in zip(pads, steps, strict=True)
        )
    shape = draw(shapes(rank, inputs, work // max(filters // groups, 4), smallest))
    build = getattr(builders, stem)
    return build(shape, filters, kernel, draw(st.booleans()), draw(seeds), groups=groups, **options)


STRATEGIES = {"conv": convolutions, "conv_transpose": convolutions}
