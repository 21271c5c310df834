"""The self-check's cases of resizing."""

from collections.abc import Iterator

import numpy as np

from cupyops.functions.known_answers import Case, data, windows


def cases() -> Iterator[Case]:
    """Give one case or more for each operator."""
    x = data(2, 3, 4, 6)
    yield Case("interpolate", x.repeat(2, axis=2).repeat(2, axis=3), input=x, scale_factor=2)
    for rank in (1, 2, 3):
        x = data(2, 3, *[4] * rank)
        halved = windows(x, rank, 2, 2).mean(axis=-1)
        yield Case("interpolate", halved, input=x, size=2, mode="linear")

    x, tent = data(2, 3, 4), np.array([[3, 3, 1, 0], [0, 1, 3, 3]]) / 7
    yield Case("interpolate", x @ tent.T, input=x, size=2, mode="linear", antialias=True)

    x, pairs = data(2, 3, 4, 5), ((0, 0), (0, 0), (3, 0), (1, 2))
    yield Case("pad", np.pad(x, pairs, constant_values=0.5), input=x, pad=(1, 2, 3, 0), value=0.5)
    yield Case("pad", np.pad(x, pairs, "reflect"), input=x, pad=(1, 2, 3, 0), mode="reflect")
