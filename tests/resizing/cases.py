"""What the tests of all operators need to know of resizing."""

import numpy as np

from tests.resizing import reference
from tests.resizing.builders import PAD_MODES, interpolate, pad

SELECTING = ("pad",)
ANY_LEADING_AXES = ("pad",)
TYPED_CALLS = ["interpolate({}, (2, 3))", "pad({}, (1, 2))"]


def catalogue(batch):
    image, volume = (batch, 4, 5, 7), (batch, 4, 3, 4, 5)
    yield interpolate(image, (8, 4), mode="bilinear")
    yield interpolate(volume, (4, 3, 7), "cubic corners").labelled("3d")
    yield interpolate(image, filter="nearest", scale_factor=(0.7, 2)).labelled("nearest")
    yield interpolate((batch, 4, 11), 4, "lanczos").labelled("antialias")
    yield pad(image, (2, -1, 1, 6), "reflect")
    yield pad(volume, (1, 0, 0, 0, -1, 2), value=1).labelled("3d")


def huge_calls(huge):
    """Each result is either beyond memory or small."""
    shape = (1, 2, 3, 4)
    for value in huge:
        for filter in ("nearest", "cubic", "lanczos", "area"):
            yield interpolate(shape, value, filter)
            yield interpolate(shape, (3, value), filter)
            yield interpolate(shape, filter=filter, scale_factor=float(value))
        for mode in PAD_MODES:
            yield pad(shape, (value, 0), mode)
            yield pad(shape, (value,) * 8, mode)
            yield pad(shape, (0, -value), mode)


def _term_sizes(call, gy):
    x = call.inputs["input"]
    axes = [
        [{i: abs(weight) for i, weight in taps.items()} for taps in outputs]
        for outputs in reference.taps_of(x.shape[2:], **call.options)
    ]
    gx = reference.weighed(np.abs(gy), reference.transposed(axes, x.shape[2:]))
    return reference.weighed(np.abs(x), axes), {"input": gx}


TERM_SIZES = {"interpolate": _term_sizes}
