"""The self-check's cases of deformable convolution."""

from collections.abc import Iterator

import numpy as np

from cupyops.functions.known_answers import Case, correlate, data, windows


def cases() -> Iterator[Case]:
    """Give one case or more for each operator."""
    for rank in (2, 3):
        x, w = data(2, 18, *[5] * rank), data(4, 18, *[3] * rank)
        # Half a pixel along every axis, each sample is the mean of the corners around it.
        offset = np.full((2, 3**rank * rank, *[2] * rank), 0.5)
        shifted = windows(np.pad(x, [(0, 0)] * 2 + [(0, 1)] * rank), rank, 2, 1).mean(axis=-1)
        y = correlate(windows(shifted, rank, 3, 2), w, 1)
        yield Case(f"deform_conv{rank}d", y, input=x, offset=offset, weight=w, stride=2)
