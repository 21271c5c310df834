"""What the self-check's cases share. Their answers are worked out in plain NumPy."""

import functools
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cupyops.core.arrays import Array


class Case:
    """``operator(**arguments)`` should be `expected`. The arrays are NumPy's."""

    def __init__(self, operator: str, expected: Array, **arguments: Any) -> None:
        self.operator, self.expected, self.arguments = operator, expected, arguments


def data(*shape: int) -> Array:
    """Give values that float16 holds exactly, with no tie in any window."""
    size = np.prod(shape)
    values = np.random.default_rng(size).permutation(2039)
    return np.resize(values, shape) / 1024 - 1


def windows(x: Array, rank: int, size: int, stride: int) -> Array:
    """Give a view of shape (..., *output, taps)."""
    view: Array = sliding_window_view(x, (size,) * rank, tuple(range(-rank, 0)))
    view = view[(..., *[slice(None, None, stride)] * rank, *[slice(None)] * rank)]
    return view.reshape(*view.shape[:-rank], -1)


def correlate(taps: Array, w: Array, groups: int) -> Array:
    """Convolve, given the input's `windows`."""
    parts = zip(np.split(taps, groups, axis=1), np.split(w, groups), strict=True)
    contract = functools.partial(np.einsum, "nc...t,mct->nm...")
    return np.concatenate([contract(x, w.reshape(*w.shape[:2], -1)) for x, w in parts], axis=1)
