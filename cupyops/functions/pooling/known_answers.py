"""The self-check's cases of pooling."""

from collections.abc import Iterator

import numpy as np

from cupyops.core.arrays import Array
from cupyops.functions.known_answers import Case, data, windows


def cases() -> Iterator[Case]:
    """Give one case or more for each operator."""
    for rank in (1, 2, 3):
        x = data(2, 3, *[5] * rank)
        taps = windows(x, rank, 3, 2)  # Two adaptive windows over five cells are these too.
        sliding = {"kernel_size": 3, "stride": 2}
        for kind, y in ("max", taps.max(axis=-1)), ("avg", taps.mean(axis=-1)):
            yield Case(f"{kind}_pool{rank}d", y, input=x, **sliding)
            yield Case(f"adaptive_{kind}_pool{rank}d", y, input=x, output_size=2)
        y, corners = taps.max(axis=-1), (..., *[slice(None, None, 4)] * rank)
        unpooled = np.zeros_like(x)
        unpooled[corners] = y
        positions: Array = np.arange(5**rank).reshape(x.shape[2:])
        indices = np.broadcast_to(positions[corners], y.shape).copy()
        yield Case(f"max_unpool{rank}d", unpooled, input=y, indices=indices, **sliding)
