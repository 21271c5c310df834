"""From the caller's arrays to a plan's: their layouts, their dtype and the weights' packed form."""

import numpy as np

from cupyops.core.activations import IDENTITY
from cupyops.core.dtypes import working_dtype
from cupyops.core.geometry import Convolution, sliding_window
from cupyops.core.packing import Forms, forms_of
from cupyops.core.settings import config
from cupyops.cpu.convolution.finishing import finish_rows
from cupyops.cpu.convolution.methods import forward_plan, transpose_plan, weight_grad_plan
from cupyops.cpu.runtime import slabs
from cupyops.cpu.runtime.matmul import matmul
from cupyops.cpu.simd.loops import lanes_of

from numpy cimport (
    NPY_FLOAT16,
    PyArray_IS_C_CONTIGUOUS,
    PyArray_ITEMSIZE,
    PyArray_SIZE,
    PyArray_TYPE,
    import_array,
    ndarray,
)

from cupyops.cpu.runtime.boundary cimport (
    is_loaded,
    load,
    load_channels_last,
    stage,
    stage_channels_last,
    store,
)

import_array()

# A smaller view is copied whole, since its slabs' results would have to be copied too.
_SLABS_IN_A_VIEW = 4
_ONE_PIXEL = sliding_window((1,), (1,), (1,), (1,), (1,), ((0, 0),))

cdef enum Layout:
    PLANAR
    CHANNELS_LAST
    EITHER  # or neither


def conv(x, w, bias, residual, options, y):
    """Correlate `x` with `w`."""
    _correlate(False, x, w, bias, residual, options, y)


def conv_input_grad(gy, w, bias, residual, options, gx):
    """Apply the transpose of `conv` in x."""
    _correlate(True, gy, w, bias, residual, options, gx)


def conv_weight_grad(x, gy, options, gw):
    """Apply the transpose of `conv` in w."""
    if not x.size:
        gw.fill(0)
        return
    window, groups, _ = options
    filters, lanes, layouts = gw.shape[:2], lanes_of(x), _layouts_of(x, gy)
    plan = weight_grad_plan(window, groups, len(x), filters, lanes, layouts)
    if not _goes_in_slabs(plan, x, gy, gw):
        values = stage(gw)
        _sum_weights(plan, x, gy, values)
        store(values, gw)
        return
    total, values = np.zeros(gw.shape), np.empty(gw.shape, working_dtype(gw.dtype))
    for part, inputs, outputs in slabs.by_outputs(window, len(x), x.shape[1], gy.shape[1]):
        plan = weight_grad_plan(part, groups, len(x[inputs]), filters, lanes, layouts)
        _sum_weights(plan, x[inputs], gy[outputs], values)
        with np.errstate(all="ignore"):
            total += values
    store(total, gw)


def linear(x, w, bias, residual, activation, y):
    """Multiply by the weight's transpose. A packed weight is a convolution's, with one tap."""
    # A convolution lists each row's place, which costs more than a small weight's whole product.
    if len(x) < w.size and forms_of(w) is not None:
        pixels = None if residual is None else residual[..., None]
        conv(x[..., None], w, bias, pixels, Convolution(_ONE_PIXEL, 1, activation), y[..., None])
        return
    values = stage(y)
    matmul(x[None], w.T[None], None, values[None])
    if bias is not None or residual is not None or activation != IDENTITY:
        finish_rows(load(bias), load(residual), activation, values)
    store(values, y)


def linear_weight_grad(gy, x, activation, gw):
    """Multiply as `linear` does, whose method suits long sums too."""
    linear(gy, x, None, None, activation, gw)


cdef plan_for(bint transposes, ndarray x, ndarray w, options, ndarray y, bint kept):
    window, groups, _ = options
    planner = transpose_plan if transposes else forward_plan
    return planner(window, groups, x.shape[0], (w.shape[0], w.shape[1]), lanes_of(x),
                   _layouts_of(x, y), not config.winograd, kept)


cdef _correlate(bint transposes, ndarray x, ndarray w, bias, residual, options, ndarray y):
    window, groups, activation = options
    forms = forms_of(w)
    plan = plan_for(transposes, x, w, options, y, forms is not None)
    if not _goes_in_slabs(plan, x, y, w):
        return _run(plan, x, w, forms, bias, residual, activation, y)
    if transposes:
        parts = slabs.by_inputs(window, x.shape[0], y.shape[1], x.shape[1])
    else:
        parts = slabs.by_outputs(window, x.shape[0], x.shape[1], y.shape[1])
    planner = transpose_plan if transposes else forward_plan
    how = (w.shape[0], w.shape[1]), lanes_of(x), _layouts_of(x, y), not config.winograd, True
    forms = Forms() if forms is None else forms
    for part, inputs, outputs in parts:
        read, written = (outputs, inputs) if transposes else (inputs, outputs)
        added = None if residual is None else residual[written]
        _run(planner(part, groups, len(x[read]), *how), x[read], w, forms, bias, added, activation,
             y[written])


cdef _run(plan, ndarray x, ndarray w, forms, bias, residual, activation, ndarray y):
    packed = None if forms is None else forms.find(plan.form)
    if packed is None:
        packed = plan.pack(load(w))
        if forms is not None:
            forms.keep(plan.form, packed)
    input_last, output_last = plan.layouts
    cdef ndarray values = stage_channels_last(y) if output_last else stage(y)
    plan.run(_load(x, input_last), packed, load(bias), _load(residual, output_last), activation,
             values)
    store(values, y)


cdef _sum_weights(plan, x, gy, gw):
    input_last, output_last = plan.layouts
    plan.weight_grad(_load(x, input_last), _load(gy, output_last), gw)


cdef inline ndarray _load(ndarray operand, bint channels_last):
    return load_channels_last(operand) if channels_last else load(operand)


cdef bint _goes_in_slabs(plan, ndarray x, ndarray y, ndarray w) except -1:
    """Say whether large arrays are converted for this plan. Each slab reads all the weights."""
    input_last, output_last = plan.layouts
    cdef bint converts = _is_other(x, input_last) or _is_other(y, output_last)
    if PyArray_SIZE(x) > _SLABS_IN_A_VIEW * slabs.SLAB_ELEMENTS:
        converts |= not is_loaded(x, input_last)
    if not converts and PyArray_TYPE(x) != NPY_FLOAT16:
        return False
    return PyArray_SIZE(w) <= slabs.SLAB_ELEMENTS < PyArray_SIZE(x) + PyArray_SIZE(y)


cdef inline bint _is_other(ndarray array, bint channels_last) noexcept:
    return _layout_of(array) == (PLANAR if channels_last else CHANNELS_LAST)


cdef tuple _layouts_of(ndarray x, ndarray y):
    """Take each array in the layout that it has or is a part of, or else in the other's."""
    cdef Layout source = _layout_of(x), target = _layout_of(y)
    return (
        (target if source == EITHER else source) == CHANNELS_LAST,
        (source if target == EITHER else target) == CHANNELS_LAST,
    )


cdef Layout _layout_of(ndarray array) noexcept:
    if PyArray_IS_C_CONTIGUOUS(array):
        return PLANAR if 1 < array.shape[1] < PyArray_SIZE(array) // array.shape[0] else EITHER
    cdef bint in_order = array.strides[2] >= array.strides[array.ndim - 1] > 0
    return CHANNELS_LAST if in_order and array.strides[1] == PyArray_ITEMSIZE(array) else EITHER
