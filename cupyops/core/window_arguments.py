"""From the arguments of pooling and convolution to a checked window."""

from collections.abc import Callable
from typing import TypeAlias

from cupyops.core import geometry
from cupyops.core.arguments import (
    bounded,
    cached,
    check_result_size,
    flag,
    is_sequence,
    padding_pairs,
    per_axis,
    sizes,
)
from cupyops.core.geometry import MAX_SIZE, AdaptiveWindow, Shape, Window

Describe: TypeAlias = Callable[..., Window | AdaptiveWindow]  # pooling_window or adaptive_window
AXES = {1: "L", 2: "H, W", 3: "D, H, W"}  # for messages


def spatial_shape(function: str, shape: Shape, rank: int) -> Shape:
    """Return the last `rank` axes of the input's shape, none of which may be empty."""
    if len(shape) < rank:
        raise ValueError(
            f"{function}: expected input of shape (..., {AXES[rank]}), got shape {shape}"
        )
    if 0 in shape[-rank:]:
        raise ValueError(
            f"{function}: expected input to have no empty spatial axis ({AXES[rank]}), "
            f"got shape {shape}"
        )
    return shape[-rank:]


def parse_window(
    function: str,
    input: Shape,
    kernel: Shape,
    stride: object,
    padding: object,
    dilation: object,
    ceil_mode: object = False,
    kernel_name: str = "kernel_size",
) -> Window:
    """Slide `kernel` over the spatial shape `input`."""
    rank = len(input)
    steps = sizes(function, "stride", stride, rank)
    gaps = sizes(function, "dilation", dilation, rank)
    round_up = flag(function, "ceil_mode", ceil_mode)
    span = geometry.spans(kernel, gaps)
    dilated = "" if span == kernel else f", which spans {span} with dilation {gaps}"
    if isinstance(padding, str) and padding == "same" and not round_up:
        pairs = geometry.same_padding(input, span, steps)
        if max(after for _, after in pairs) > MAX_SIZE:
            raise ValueError(
                f"{function}: expected padding to be at most {MAX_SIZE}, got 'same', "
                f"which is {pairs} for {kernel_name} {kernel}{dilated}"
            )
    else:
        pairs = padding_pairs(function, padding, rank)
    output = geometry.window_counts(input, span, steps, pairs, round_up)
    if min(output) < 1:
        raise ValueError(
            f"{function}: expected {kernel_name} to fit the padded input's spatial shape "
            f"{geometry.padded_shape(input, pairs)}, got {kernel}{dilated}"
        )
    return geometry.sliding_window(input, output, kernel, steps, gaps, pairs)


def pooling_stride(stride: object, kernel: Shape) -> object:
    """Return the stride that pooling means: the kernel's size if it is None or empty."""
    return kernel if stride is None or (is_sequence(stride) and len(stride) == 0) else stride


@cached(trusted=3)
def pooling_window(
    function: str,
    rank: int,
    shape: Shape,
    kernel_size: object,
    stride: object,
    padding: object,
    dilation: object,
    ceil_mode: object,
) -> Window:
    """Describe the pooling of an input of `shape`."""
    input = spatial_shape(function, shape, rank)
    kernel = sizes(function, "kernel_size", kernel_size, rank)
    stride = pooling_stride(stride, kernel)
    window = parse_window(function, input, kernel, stride, padding, dilation, ceil_mode)
    span = geometry.spans(window.kernel, window.dilation)
    if any(max(pair) >= n for n, *pair in zip(span, window.before, window.after, strict=True)):
        raise ValueError(
            f"{function}: expected padding to be less than the window's size {span[-rank:]}, "
            f"got {padding!r}"
        )
    check_result_size(function, shape[:-rank] + geometry.output_shape(window))
    return window


@cached(trusted=3)
def adaptive_window(
    function: str, rank: int, shape: Shape, output_size: object
) -> Window | AdaptiveWindow:
    """Describe the adaptive pooling of an input of `shape`. A size of None keeps its axis."""
    input = spatial_shape(function, shape, rank)
    if output_size is None:
        raise TypeError(
            f"{function}: expected output_size to be an int or a sequence of ints, got None"
        )
    asked = per_axis(function, "output_size", output_size, rank)
    output = tuple(
        n if size is None else bounded(function, "output_size", output_size, [size])[0]
        for n, size in zip(input, asked, strict=True)
    )
    check_result_size(function, shape[:-rank] + output)
    return geometry.adaptive_window(input, output)
