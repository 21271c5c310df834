"""Interpolation and padding, as one explicit list of taps for each output of each axis."""

import math
from collections import defaultdict
from fractions import Fraction

import numpy as np

HALF = Fraction(1, 2)
NUMPY_MODES = {
    "replicate": "edge",
    "circular": "wrap",
    "reflect": "reflect",
    "symmetric": "symmetric",
}


def pad(input, pad, mode="constant", value=None):
    y = input
    for axis, before, after in zip(range(input.ndim)[::-1], pad[::2], pad[1::2], strict=False):
        cells = np.arange(y.shape[axis])
        if mode == "circular":  # which crops first
            cells = cells[max(-before, 0) : len(cells) + min(after, 0)]
            before, after = max(before, 0), max(after, 0)
        added = max(before, 0), max(after, 0)
        if mode == "constant":
            cells = np.pad(cells, added, constant_values=-1)
        else:
            cells = np.pad(cells, added, NUMPY_MODES[mode])
        cells = cells[max(-before, 0) : len(cells) + min(after, 0)]
        constant = np.full((*y.shape[:axis], 1, *y.shape[axis + 1 :]), value or 0, y.dtype)
        y = np.concatenate([y, constant], axis).take(cells, axis)
    return y.copy()


def interpolate(input, **options):
    return weighed(input, taps_of(input.shape[2:], **options))


def weighed(input, axes):
    """Apply the taps of each spatial axis: for each output, its weights by input."""
    y = input
    for axis, outputs in enumerate(axes, 2):
        if all(list(taps.values()) == [1] for taps in outputs):
            y = y.take([i for taps in outputs for i in taps], axis)
            continue
        lines = np.moveaxis(y, axis, -1).astype(np.float64)
        sums = [(lines[..., list(taps)] * list(taps.values())).sum(axis=-1) for taps in outputs]
        y = np.stack(sums, axis)
    return y


def transposed(axes, shape):
    """Give the taps of the transposed map, back to a spatial shape."""
    result = [[{} for _ in range(n)] for n in shape]
    for outputs, inputs in zip(axes, result, strict=True):
        for o, taps in enumerate(outputs):
            for i, weight in taps.items():
                inputs[i][o] = weight
    return result


def taps_of(
    shape,
    size=None,
    scale_factor=None,
    mode="nearest",
    align_corners=None,
    recompute_scale_factor=None,
    antialias=False,
):
    axes, given = [], np.broadcast_to(scale_factor if size is None else size, len(shape))
    for n, value in zip(shape, given.tolist(), strict=True):
        m = math.floor(n * value) if size is None else value
        step = Fraction(n, m)
        if size is None and not recompute_scale_factor:
            step = 1 / Fraction(value).limit_denominator(10**12)
        if mode.startswith("nearest"):
            axes.append([{i: 1} for i in _nearest(n, m, step, mode).tolist()])
        else:
            axes.append([_taps(n, m, o, step, mode, align_corners, antialias) for o in range(m)])
    return axes


def _nearest(n, m, step, mode):
    """PyTorch's choice, which it makes in float32."""
    dtype = np.float32 if max(n, m) <= 2**20 else np.float64
    places = np.arange(m, dtype=dtype) + dtype(0.5 if mode == "nearest-exact" else 0)
    if dtype is np.float32:
        places = places * dtype(step)
    else:
        places = places * step.numerator / step.denominator
    return np.minimum(places.astype(np.int64), n - 1)


def _taps(n, m, o, step, mode, align_corners, antialias):
    if mode == "area":
        cells = range(o * n // m, -(-(o + 1) * n // m))
        return dict.fromkeys(cells, 1 / len(cells))
    if align_corners:
        step = Fraction(n - 1, m - 1) if m > 1 else 0
    position = o * step if align_corners else (o + HALF) * step - HALF
    width = max(step, 1) if antialias else 1
    taps = defaultdict(int)
    for i in range(math.floor(position - 3 * width), math.ceil(position + 3 * width) + 1):
        if 0 <= i < n or not antialias:
            taps[min(max(i, 0), n - 1)] += _filter(abs(i - position) / width, mode, antialias)
    total = sum(taps.values())
    return {i: float(weight / total) for i, weight in taps.items() if weight != 0}


def _filter(d, mode, antialias):
    if mode.endswith("linear"):
        return max(1 - d, 0)
    if mode == "lanczos":
        vanishes = d >= 3 or (d > 0 and d == int(d))
        return 0 if vanishes else np.sinc(float(d)) * np.sinc(float(d) / 3)
    a = Fraction(-1, 2) if antialias else Fraction(-3, 4)
    if d <= 1:
        return (a + 2) * d**3 - (a + 3) * d**2 + 1
    return a * (d**3 - 5 * d**2 + 8 * d - 4) if d < 2 else 0
