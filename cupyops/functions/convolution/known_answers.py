"""The self-check's cases of convolution and `linear`."""

from collections.abc import Iterator

import numpy as np

from cupyops.core.arrays import Array
from cupyops.functions.known_answers import Case, correlate, data, windows


def cases() -> Iterator[Case]:
    """Give one case or more for each operator."""
    for rank in (1, 2, 3):
        x = data(2, 18, *[5] * rank)
        for groups in (1, 2, 18):
            w = data(18, 18 // groups, *[3] * rank)
            y = correlate(windows(x, rank, 3, 2), w, groups)
            yield Case(f"conv{rank}d", y, input=x, weight=w, stride=2, groups=groups)

        small, w = data(2, 18, *[2] * rank), data(18, 3, *[3] * rank)
        large: Array = np.zeros((2, 3, *[5] * rank))
        for tap in np.ndindex(w.shape[2:]):
            cells = (..., *[slice(start, start + 3, 2) for start in tap])
            large[cells] += np.einsum("nc...,cm->nm...", small, w[(..., *tap)])
        yield Case(f"conv_transpose{rank}d", large, input=small, weight=w, stride=2)
    # On a GPU, only many rows reach the larger tiles of the implicit product.
    for rows, channels, filters in ((5, 19, 7), (11_300, 33, 128)):
        x, w = data(rows, channels), data(filters, channels)
        yield Case("linear", x @ w.T, input=x, weight=w)
