"""The forms of a `PackedWeight` on the GPU: the same array, with its axes in other orders."""

import cupy

from cupyops.core.arrays import Array
from cupyops.core.layouts import empty_in
from cupyops.core.packing import forms_of


def kept_with_innermost(axis: int, w: Array) -> Array:
    """Give a constant's kept copy in which `axis` is innermost, and any other array as it is."""
    forms = forms_of(w)
    if forms is None:
        return w
    form = forms.find(axis)
    if form is not None:
        return form
    form, order = w, (*[other for other in range(w.ndim) if other != axis], axis)
    if not w.transpose(order).flags.c_contiguous:
        with w.device:
            stream = cupy.cuda.get_current_stream()
            if stream.is_capturing():  # The copy would hold nothing until the graph ran.
                return w
            form = empty_in(order, cupy.empty, w.shape, w.dtype)
            form[...] = w
            stream.synchronize()  # so that any stream may use it
    forms.keep(axis, form)
    return form
