"""``np.add.at`` for any key, at a cost that follows the terms and not the target."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from cupyops.autograd import routines
from cupyops.autograd.node import call
from cupyops.autograd.selection import ScatterAdd
from cupyops.autograd.shapes import is_narrow
from cupyops.core.arrays import Array, is_array, namespace
from cupyops.core.dtypes import FLOATS, working_dtype
from cupyops.core.geometry import Selection, Shape
from cupyops.cpu import arrays as loops

Key: TypeAlias = tuple[Any, ...]
# A flat array of indices for each of an array's first axes.
Picks: TypeAlias = tuple[Array, ...]

# Sorting one index costs about as much as summing this many more elements.
_COST_OF_SORTING = 8


def add_at(x: Array, key: Key, terms: Array, is_zero: bool) -> None:
    """Add to ``x[key]``, where the key is valid and holds no list. Repeated indices all count."""
    if not terms.size:
        return
    arrays = [item for item in key if is_array(item)]
    if arrays and (len(arrays) > 1 or arrays[0].dtype != bool):
        x, picks, terms = _picked_axes_first(x, key, terms)
        if not isinstance(x, np.ndarray):
            key, terms = _summed_on_gpu(x, picks, terms)
        elif x.dtype not in FLOATS:
            np.add.at(x, picks, terms)
            return
        elif x.dtype != np.float64 and loops.is_crowded(x, picks):
            key, terms = _summed_on_cpu(x, picks, terms, np.float64)
        elif is_narrow(x) or not (is_zero or x.dtype == np.float64):  # or many keys would crowd
            key, terms = _summed_on_cpu(x, picks, terms, working_dtype(x.dtype))
        else:
            loops.add_at(x, picks, terms)
            return
    if is_zero:
        x[key] = terms
    else:
        x[key] += terms


def _picked_axes_first(x: Array, key: Key, terms: Array) -> tuple[Array, Picks, Array]:
    """Apply a key's slices, and leave arrays for the first axes. `terms` gets one axis for them."""
    xp = namespace(x)
    basic: list[Any] = []
    picks: dict[int, Array] = {}  # by the axis of ``x[basic]``
    starts = []  # where each array or integer stands in the key, and in ``x[basic]``
    axis = 0
    kept: list[Any]
    for position, item in enumerate(key):
        if not (item is None or item is Ellipsis or isinstance(item, slice)):
            starts.append((position, axis))
        if item is Ellipsis:
            kept = [slice(None)] * (x.ndim - sum(map(_axes_taken, key)))
        elif _is_mask(item) and not _axes_taken(item):
            kept, picks[axis] = [None], xp.zeros(1, np.int64)
        elif is_array(item):
            indices = _unravelled(xp.flatnonzero(item), item.shape) if _is_mask(item) else [item]
            picks.update(enumerate(indices, axis))
            kept = [slice(None)] * len(indices)
        else:
            kept = [item]
        basic += kept
        axis += sum(part is None or isinstance(part, slice) for part in kept)

    shape = np.broadcast_shapes(*[indices.shape for indices in picks.values()])
    flat = [xp.broadcast_to(i.astype(np.int64, copy=False), shape).ravel() for i in picks.values()]
    # NumPy leaves the arrays' axes in their place only if nothing stands between them.
    (first, start), (last, _) = starts[0], starts[-1]
    start = start if last - first < len(starts) else 0
    terms = _moved_first(terms, range(start, start + len(shape)))
    terms = routines.reshaped(terms, (len(flat[0]), *terms.shape[len(shape) :]))
    return _moved_first(x[tuple(basic)], list(picks)), tuple(flat), terms


def _is_mask(item: Any) -> bool:
    return isinstance(item, bool | np.bool_) or (is_array(item) and item.dtype == bool)


def _axes_taken(item: Any) -> int:
    if _is_mask(item):
        return int(item.ndim) if is_array(item) else 0
    return int(item is not None and item is not Ellipsis)


def _moved_first(x: Array, axes: Sequence[int]) -> Array:
    return x.transpose((*axes, *[axis for axis in range(x.ndim) if axis not in axes]))


def _summed_on_cpu(x: Array, picks: Picks, terms: Array, dtype: Any) -> tuple[Key, Array]:
    """Give a key with no repeats, and its sums, which are taken in `dtype`."""
    key: Key = (...,)
    shape, sizes = x.shape, x.shape[: len(picks)]
    if not _is_mostly_picked(x, terms):
        distinct, slots = np.unique(_ravelled(picks, sizes), return_inverse=True)
        key, picks, shape = (
            _unravelled(distinct, sizes),
            (slots,),
            (len(distinct), *terms.shape[1:]),
        )
    sums = routines.zeros(x, shape, dtype)
    loops.add_at(sums, picks, terms)
    return key, routines.converted(sums, x.dtype)


def _summed_on_gpu(x: Array, picks: Picks, terms: Array) -> tuple[Key, Array]:
    """Give a key and its sums. Repeats stay, each with the whole sum: removing them would wait."""
    positions = _ravelled(picks, x.shape[: len(picks)])
    if _is_mostly_picked(x, terms):
        return (...,), _scattered(positions, terms, x.shape)
    slots = namespace(x).searchsorted(positions[positions.argsort()], positions)
    return picks, _scattered(slots, terms, terms.shape)[slots]


def _scattered(rows: Array, terms: Array, shape: Shape) -> Array:
    """Unlike `cupy.add.at`, the back end's scatter honours the `deterministic` setting."""
    width = terms.size // len(rows)
    if width > 1:
        rows = rows[:, None] * width + namespace(rows).arange(width, dtype=np.int64)
    scatter = ScatterAdd(Selection((math.prod(shape),), rank=1))
    return call(scatter, terms.ravel(), rows.ravel(), None).reshape(shape)


def _is_mostly_picked(x: Array, terms: Array) -> bool:
    return bool(x.size <= terms.size + _COST_OF_SORTING * len(terms))


def _ravelled(picks: Picks, sizes: Shape) -> Array:
    positions = picks[0] % sizes[0]
    for indices, size in zip(picks[1:], sizes[1:], strict=True):
        positions = positions * size + indices % size
    return positions


def _unravelled(positions: Array, sizes: Shape) -> Picks:
    picks = []
    for size in reversed(sizes[1:]):
        picks.append(positions % size)
        positions = positions // size
    return (positions, *reversed(picks))
