"""A small case for every operator, with its answer worked out in plain NumPy."""

import functools
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import cupyops
from cupyops.core.arrays import Array
from cupyops.gradient_check import check_backward

_TOLERANCES = {np.float64: 1e-12, np.float32: 1e-5, np.float16: 2e-3}


class Case(NamedTuple):
    """``operator(*inputs, *constants, **options)`` should be `expected`. The arrays are NumPy's."""

    operator: str
    expected: Array
    inputs: tuple[Array, ...]
    constants: tuple[Array, ...] = ()
    options: dict[str, Any] = {}  # noqa: RUF012 (never changed)


def cases() -> Iterator[Case]:
    """Give one case or more for each operator."""
    for rank in (1, 2, 3):
        yield from _pooling(rank)
        yield from _convolution(rank)
    for rank in (2, 3):
        yield from _regions(rank)
    yield from _overlaps()
    x, w = _data(5, 19), _data(7, 19)
    yield Case("linear", x @ w.T, (x, w))


def check(case: Case, xp: ModuleType) -> None:
    """Raise unless the result and its derivatives are right on `xp`, which is NumPy or CuPy.

    Two derivatives are held to finite differences, and narrower dtypes' gradients to float64's.
    """
    constants = [xp.asarray(constant) for constant in case.constants]

    def operator(*inputs: Any) -> Any:
        return getattr(cupyops, case.operator)(*inputs, *constants, **case.options)

    if not case.inputs:
        _compare("the result", operator(), case.expected, _TOLERANCES[np.float64])
        return
    check_backward(operator, [xp.asarray(x) for x in case.inputs], order=2)
    exact = _gradients(operator, case, xp, np.float64)
    for dtype, tolerance in _TOLERANCES.items():
        y = operator(*[xp.asarray(x.astype(dtype)) for x in case.inputs])
        _compare(f"the {dtype.__name__} result", y, case.expected, tolerance)
        for found, expected in zip(_gradients(operator, case, xp, dtype), exact, strict=True):
            _compare(f"a {dtype.__name__} gradient", found, _to_numpy(expected), tolerance)


def _gradients(operator: Callable[..., Any], case: Case, xp: ModuleType, dtype: Any) -> list[Array]:
    inputs = [cupyops.Variable(xp.asarray(x.astype(dtype))) for x in case.inputs]
    y = operator(*inputs)
    y.grad = xp.asarray(_data(*y.shape).astype(dtype))
    y.backward()
    return [x.grad for x in inputs]


def _compare(what: str, found: Array, expected: Array, tolerance: float) -> None:
    if found.shape != expected.shape:
        raise AssertionError(f"{what} has shape {found.shape}, not {expected.shape}")
    error = np.linalg.norm(_to_numpy(found) - expected) / np.linalg.norm(expected)
    if not error <= tolerance:
        raise AssertionError(f"{what} has a relative error of {error:.1e}, over {tolerance:.0e}")


def _to_numpy(array: Array) -> Array:
    return array if isinstance(array, np.ndarray) else array.get()


def _data(*shape: int) -> Array:
    """Give values that float16 holds exactly, with no tie in any window."""
    size = np.prod(shape)
    values = np.random.default_rng(size).permutation(2039)
    return np.resize(values, shape) / 1024 - 1


def _windows(x: Array, rank: int, size: int, stride: int) -> Array:
    """Give a view of shape (..., *output, taps)."""
    windows: Array = sliding_window_view(x, (size,) * rank, tuple(range(-rank, 0)))
    windows = windows[(..., *[slice(None, None, stride)] * rank, *[slice(None)] * rank)]
    return windows.reshape(*windows.shape[:-rank], -1)


def _pooling(rank: int) -> Iterator[Case]:
    x = _data(2, 3, *[5] * rank)
    windows = _windows(x, rank, 3, 2)  # Two adaptive windows over five cells are these too.
    sliding = {"kernel_size": 3, "stride": 2}
    for kind, expected in ("max", windows.max(axis=-1)), ("avg", windows.mean(axis=-1)):
        yield Case(f"{kind}_pool{rank}d", expected, (x,), options=sliding)
        yield Case(f"adaptive_{kind}_pool{rank}d", expected, (x,), options={"output_size": 2})
    y, corners = windows.max(axis=-1), (..., *[slice(None, None, 4)] * rank)
    unpooled = np.zeros_like(x)
    unpooled[corners] = y
    positions: Array = np.arange(5**rank).reshape(x.shape[2:])
    indices = np.broadcast_to(positions[corners], y.shape).copy()
    yield Case(f"max_unpool{rank}d", unpooled, (y,), (indices,), sliding)


def _convolution(rank: int) -> Iterator[Case]:
    x = _data(2, 18, *[5] * rank)
    for groups in (1, 2, 18):
        w = _data(18, 18 // groups, *[3] * rank)
        options = {"stride": 2, "groups": groups}
        y = _correlate(_windows(x, rank, 3, 2), w, groups)
        yield Case(f"conv{rank}d", y, (x, w), options=options)

    small, w = _data(2, 18, *[2] * rank), _data(18, 3, *[3] * rank)
    large: Array = np.zeros((2, 3, *[5] * rank))
    for tap in np.ndindex(w.shape[2:]):
        cells = (..., *[slice(start, start + 3, 2) for start in tap])
        large[cells] += np.einsum("nc...,cm->nm...", small, w[(..., *tap)])
    yield Case(f"conv_transpose{rank}d", large, (small, w), options={"stride": 2})

    if rank > 1:
        # Half a pixel along every axis, each sample is the mean of the corners around it.
        w, offset = _data(4, 18, *[3] * rank), np.full((2, 3**rank * rank, *[2] * rank), 0.5)
        shifted = _windows(np.pad(x, [(0, 0)] * 2 + [(0, 1)] * rank), rank, 2, 1).mean(axis=-1)
        y = _correlate(_windows(shifted, rank, 3, 2), w, 1)
        yield Case(f"deform_conv{rank}d", y, (x, offset, w), options={"stride": 2})


def _correlate(windows: Array, w: Array, groups: int) -> Array:
    parts = zip(np.split(windows, groups, axis=1), np.split(w, groups), strict=True)
    contract = functools.partial(np.einsum, "nc...t,mct->nm...")
    return np.concatenate([contract(x, w.reshape(*w.shape[:2], -1)) for x, w in parts], axis=1)


def _regions(rank: int) -> Iterator[Case]:
    x = _data(2, 20, *[6] * rank)
    bins = _windows(x[(slice(1, 2), ..., *[slice(1, 5)] * rank)], rank, 2, 2)
    box, options = np.array([[1.0, *[1] * rank, *[5] * rank]]), {"output_size": 2}
    inclusive = box - [0, *[0] * rank, *[1] * rank]
    yield Case("roi_pool", bins.max(axis=-1), (x,), (inclusive,), options)
    yield Case("roi_align", bins.mean(axis=-1), (x,), (box,), {**options, "aligned": True})
    if rank == 2:
        own_bins = np.einsum("kcijij->kcij", bins.mean(axis=-1).reshape(1, 5, 2, 2, 2, 2))
        yield Case("ps_roi_pool", own_bins, (x,), (box,), options)
        yield Case("ps_roi_align", own_bins, (x,), (box,), options)


def _overlaps() -> Iterator[Case]:
    # Each box has an IoU of 3/5 with the next, and 1/3 with the one after that.
    left = np.arange(100.0)
    boxes = np.stack([left, 0 * left, left + 4, 0 * left + 1], axis=1)
    common = np.maximum(4 - abs(left - left[:, None]), 0)
    yield Case("box_iou", common / (8 - common), (), (boxes, boxes))
    rows, options = np.arange(100), {"iou_threshold": 0.5}
    yield Case("nms", rows[::-2], (), (boxes, left), options)
    yield Case("batched_nms", rows[rows % 5 % 2 == 0], (), (boxes, -left, rows // 5), options)
