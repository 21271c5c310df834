"""From the caller's arrays to a plan's: their layouts, their dtype and the weights' packed form."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from cupyops.core.activations import IDENTITY, Activation
from cupyops.core.arrays import Array
from cupyops.core.dtypes import NARROW, working_dtype
from cupyops.core.geometry import Convolution, sliding_window
from cupyops.core.packing import Forms, forms_of
from cupyops.core.settings import config
from cupyops.cpu.convolution.correlation import Layouts
from cupyops.cpu.convolution.finishing import finish_rows
from cupyops.cpu.convolution.matmul import matmul
from cupyops.cpu.convolution.methods import forward_plan, transpose_plan, weight_grad_plan
from cupyops.cpu.runtime import slabs
from cupyops.cpu.runtime.boundary import load, load_channels_last, stage, stage_channels_last, store
from cupyops.cpu.simd.loops import lanes_of

if TYPE_CHECKING:
    from cupyops.cpu.convolution.plans import ExactPlan, Plan

# By whether a plan takes the array with its channels last.
_LOAD, _STAGE = (load, load_channels_last), (stage, stage_channels_last)

_ONE_PIXEL = sliding_window((1,), (1,), (1,), (1,), (1,), ((0, 0),))


def conv(
    x: Array, w: Array, bias: Array | None, residual: Array | None, options: Convolution, y: Array
) -> None:
    """Correlate `x` with `w`."""
    _correlate(forward_plan, x, w, bias, residual, options, y)


def conv_input_grad(
    gy: Array, w: Array, bias: Array | None, residual: Array | None, options: Convolution, gx: Array
) -> None:
    """Apply the transpose of `conv` in x."""
    _correlate(transpose_plan, gy, w, bias, residual, options, gx)


def conv_weight_grad(x: Array, gy: Array, options: Convolution, gw: Array) -> None:
    """Apply the transpose of `conv` in w."""
    if not x.size:
        gw.fill(0)
        return
    window, groups, _ = options
    layouts = _layouts_of(x, gy)
    plan = weight_grad_plan(window, groups, len(x), gw.shape[:2], lanes_of(x), layouts)
    if not _goes_in_slabs(plan, layouts, x, gy, gw):
        values = stage(gw)
        _sum_weights(plan, x, gy, values)
        store(values, gw)
        return
    total, values = np.zeros(gw.shape), np.empty(gw.shape, working_dtype(gw.dtype))
    for part, inputs, outputs in slabs.by_outputs(window, len(x), x.shape[1], gy.shape[1]):
        plan = weight_grad_plan(part, groups, len(x[inputs]), gw.shape[:2], lanes_of(x), layouts)
        _sum_weights(plan, x[inputs], gy[outputs], values)
        with np.errstate(all="ignore"):
            total += values
    store(total, gw)


def linear(
    x: Array, w: Array, bias: Array | None, residual: Array | None, activation: Activation, y: Array
) -> None:
    """Multiply by the weight's transpose. A packed weight is a convolution's, with one tap."""
    if w.size and forms_of(w) is not None:
        pixels = None if residual is None else residual[..., None]
        conv(x[..., None], w, bias, pixels, Convolution(_ONE_PIXEL, 1, activation), y[..., None])
        return
    values = stage(y)
    matmul(x[None], w.T[None], None, values[None])
    if bias is not None or residual is not None or activation != IDENTITY:
        finish_rows(load(bias), load(residual), activation, values)
    store(values, y)


def _correlate(
    planner: Callable[..., Plan],
    x: Array,
    w: Array,
    bias: Array | None,
    residual: Array | None,
    options: Convolution,
    y: Array,
) -> None:
    window, groups, activation = options
    forms, layouts = forms_of(w), _layouts_of(x, y)
    how = w.shape[:2], lanes_of(x), layouts, not config.winograd
    plan = planner(window, groups, len(x), *how, forms is not None)
    if not _goes_in_slabs(plan, layouts, x, y, w):
        _run(plan, x, w, forms, bias, residual, activation, y)
        return
    if planner is forward_plan:
        parts = slabs.by_outputs(window, len(x), x.shape[1], y.shape[1])
    else:
        parts = slabs.by_inputs(window, len(x), y.shape[1], x.shape[1])
    forms = Forms(w) if forms is None else forms
    for part, *indices in parts:
        read, written = indices if planner is forward_plan else indices[::-1]
        plan = planner(part, groups, len(x[read]), *how, True)
        added = None if residual is None else residual[written]
        _run(plan, x[read], w, forms, bias, added, activation, y[written])


def _run(
    plan: Plan,
    x: Array,
    w: Array,
    forms: Forms | None,
    bias: Array | None,
    residual: Array | None,
    activation: Activation,
    y: Array,
) -> None:
    if forms is None:
        packed = plan.pack(load(w))
    else:
        packed = forms.get(plan.form, lambda w: plan.pack(load(w)))
    input_last, output_last = plan.layouts
    values = _STAGE[output_last](y)
    if residual is not None:
        residual = _LOAD[output_last](residual)
    plan.run(_LOAD[input_last](x), packed, load(bias), residual, activation, values)
    store(values, y)


def _sum_weights(plan: ExactPlan, x: Array, gy: Array, gw: Array) -> None:
    input_last, output_last = plan.layouts
    plan.weight_grad(_LOAD[input_last](x), _LOAD[output_last](gy), gw)


def _goes_in_slabs(plan: Plan, layouts: Layouts, x: Array, y: Array, w: Array) -> bool:
    """Say whether large arrays are converted for this plan. Each slab reads all the weights."""
    if x.size + y.size <= slabs.SLAB_ELEMENTS or w.size > slabs.SLAB_ELEMENTS:
        return False
    converted = zip((x, y), plan.layouts, layouts, strict=True)
    return x.dtype.char in NARROW or any(
        wanted != held and _has_channels_last(array) is not None
        for array, wanted, held in converted
    )


def _layouts_of(x: Array, y: Array) -> Layouts:
    """Take each array in the layout that it has or is a part of, or else in the other's."""
    input_last, output_last = _has_channels_last(x), _has_channels_last(y)
    return (
        bool(output_last if input_last is None else input_last),
        bool(input_last if output_last is None else output_last),
    )


def _has_channels_last(array: Array) -> bool | None:
    """Give None for an array that suits both layouts, or neither."""
    if array.flags.c_contiguous:
        return False if 1 < array.shape[1] < array.size // len(array) else None
    strides = array.strides
    return (strides[1] == array.itemsize and strides[2] >= strides[-1]) or None
