"""Softmax of Dask arrays, whose lines may cross chunks."""

from collections.abc import Sequence
from functools import partial

import dask.array as da
import numpy as np

from cupyops.core.arguments import Int
from cupyops.core.arrays import Array, namespace
from cupyops.dask.activations import map_plain
from cupyops.dask.graph import map_chunks
from cupyops.dask.halo import Segment
from cupyops.dask.statistics import summarized


def softmax(input: da.Array, axis: Int = -1) -> da.Array:
    """Apply `cupyops.softmax` lazily, keeping the chunks. It is fastest if `axis` is one chunk.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.softmax(da.zeros(4, chunks=3)).compute()
    array([0.25, 0.25, 0.25, 0.25])
    """
    return _softmax("softmax", input, axis)


def log_softmax(input: da.Array, axis: Int = -1) -> da.Array:
    """Apply `cupyops.log_softmax` lazily, keeping the chunks. It is fastest if `axis` is one chunk.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.log_softmax(da.from_array(np.array([0.0, 1000.0]), chunks=1)).compute()
    array([-1000.,     0.])
    """
    return _softmax("log_softmax", input, axis)


def _softmax(function: str, input: da.Array, axis: Int) -> da.Array:
    within_chunks = map_plain(function, input, axis)  # which also checks the arguments
    along = int(axis) % input.ndim
    if input.numblocks[along] == 1:
        return within_chunks
    lines = summarized(function, partial(_summarize, along), _merge, input, [along])
    return map_chunks(function, partial(_finish, function == "log_softmax"), input, lines=lines)


@np.errstate(all="ignore")
def _summarize(axis: int, segments: Sequence[Segment], x: Array) -> Array | None:
    """Give each line's peak, and the sum of the others' exponentials as a share of the peak's.

    Leaving out the peak's own 1 keeps the logarithm of a probability that rounds to 1.
    """
    if not x.size:
        return None
    xp, values = namespace(x), x.astype(np.float64)
    peak = values.max(axis, keepdims=True)
    is_peak = values == peak
    lesser = xp.where(is_peak, 0.0, xp.exp(values - peak)).sum(axis, keepdims=True)
    return xp.stack([peak, lesser + (is_peak.sum(axis, keepdims=True) - 1)])


def _merge(a: Array, b: Array) -> Array:
    xp = namespace(a)
    high, low = xp.where(a[0] >= b[0], a, b), xp.where(a[0] >= b[0], b, a)
    others = high[1] + (1 + low[1]) * xp.exp(_below(low[0], high[0]))
    return xp.stack([high[0], others])


@np.errstate(all="ignore")
def _finish(logarithm: bool, segments: Sequence[Segment], x: Array, lines: Array) -> Array:
    if not x.size:
        return x
    xp, peak = namespace(x), lines[0]
    others = xp.where(peak == -np.inf, np.nan, lines[1])
    logits = _below(x.astype(np.float64), peak)
    return (logits - xp.log1p(others) if logarithm else xp.exp(logits) / (1 + others)).astype(
        x.dtype
    )


def _below(values: Array, peak: Array) -> Array:
    """Subtract the peak, such that equal infinities differ by nothing."""
    return namespace(values).where(values == peak, 0.0, values - peak)
