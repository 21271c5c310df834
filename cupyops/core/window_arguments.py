"""From the arguments of pooling and convolution to a checked window."""

from cupyops.core import geometry
from cupyops.core.arguments import (
    flag,
    padding_pairs,
    sizes,
)
from cupyops.core.geometry import MAX_SIZE, Shape, Window
from cupyops.core.symbolic import exceeds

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
        if exceeds(MAX_SIZE, *[after for _, after in pairs]):
            raise ValueError(
                f"{function}: expected padding to be at most {MAX_SIZE}, got 'same', "
                f"which is {pairs} for {kernel_name} {kernel}{dilated}"
            )
    else:
        pairs = padding_pairs(function, padding, rank, takes_same=not round_up)
    output = geometry.window_counts(input, span, steps, pairs, round_up)
    if any(count < 1 for count in output):
        raise ValueError(
            f"{function}: expected {kernel_name} to fit the padded input's spatial shape "
            f"{geometry.padded_shape(input, pairs)}, got {kernel}{dilated}"
        )
    return geometry.sliding_window(input, output, kernel, steps, gaps, pairs)
