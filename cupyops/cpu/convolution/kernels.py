"""From the caller's arrays to a plan's: their layouts, and the weights' packed form."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from cupyops.core.activations import IDENTITY, Activation
from cupyops.core.arrays import Array
from cupyops.core.geometry import Convolution, sliding_window
from cupyops.core.packing import forms_of
from cupyops.core.settings import config
from cupyops.cpu.convolution.correlation import Layouts
from cupyops.cpu.convolution.finishing import finish_rows
from cupyops.cpu.convolution.matmul import matmul
from cupyops.cpu.convolution.methods import forward_plan, transpose_plan, weight_grad_plan
from cupyops.cpu.runtime.boundary import load, load_channels_last, stage, stage_channels_last, store
from cupyops.cpu.simd.loops import lanes_of

if TYPE_CHECKING:
    from cupyops.cpu.convolution.plans import Plan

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
    plan = weight_grad_plan(window, groups, len(x), gw.shape[:2], lanes_of(x), _layouts_of(x, gy))
    input_last, output_last = plan.layouts
    values = stage(gw)
    plan.weight_grad(_LOAD[input_last](x), _LOAD[output_last](gy), values)
    store(values, gw)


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
    planner: Callable[..., "Plan"],
    x: Array,
    w: Array,
    bias: Array | None,
    residual: Array | None,
    options: Convolution,
    y: Array,
) -> None:
    window, groups, activation = options
    forms = forms_of(w)
    shapes = window, groups, len(x), w.shape[:2], lanes_of(x), _layouts_of(x, y)
    plan = planner(*shapes, not config.winograd, forms is not None)
    packed = (
        plan.pack(load(w)) if forms is None else forms.get(plan.form, lambda w: plan.pack(load(w)))
    )
    input_last, output_last = plan.layouts
    values = _STAGE[output_last](y)
    if residual is not None:
        residual = _LOAD[output_last](residual)
    plan.run(_LOAD[input_last](x), packed, load(bias), residual, activation, values)
    store(values, y)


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
        channels = array.shape[1]
        return False if 1 < channels < array.size // len(array) else None
    strides = array.strides
    return (strides[1] == array.itemsize and strides[2] >= strides[-1]) or None
