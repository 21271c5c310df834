"""What the plain, transposed and deformable convolutions ask of their operands."""

from cupyops.core import geometry
from cupyops.core.arguments import cached, check_result_size, integer, padding_pairs, sizes
from cupyops.core.geometry import MAX_SIZE, Convolution, Shape
from cupyops.core.symbolic import exceeds
from cupyops.core.window_arguments import AXES, parse_window, spatial_shape


def check_ranks(function: str, rank: int, input: Shape, weight: Shape, channels: str) -> None:
    """Check the number of axes of the input, and of a weight that begins with `channels`."""
    axes = AXES[rank]
    if len(input) not in (rank + 1, rank + 2):
        raise ValueError(
            f"{function}: expected input of shape (N, C, {axes}) or (C, {axes}), got shape {input}"
        )
    spatial_shape(function, input, rank)
    if len(weight) != rank + 2 or 0 in weight or exceeds(MAX_SIZE, *weight[2:]):
        kernel = "k" + axes.replace(" ", " k")
        raise ValueError(
            f"{function}: expected weight of shape ({channels}, {kernel}), with each size from 1 "
            f"to {MAX_SIZE}, got shape {weight}"
        )


def channel_mismatch(function: str, rank: int, input: Shape, expected: str, fits: bool) -> str:
    """Describe a wrong channel count. `fits` says that the last axis has the right one."""
    message = (
        f"{function}: expected input to have {expected}, "
        f"got {input[-rank - 1]} in axis {len(input) - rank - 1} of shape {input}"
    )
    if fits:
        batch = "N, " if len(input) == rank + 2 else ""
        order = (*range(len(input) - rank - 1), len(input) - 1)
        order += tuple(range(len(order) - 1, len(input) - 1))
        message += (
            f"; if it is channels-last, ({batch}{AXES[rank]}, C), pass input.transpose{order}"
        )
    return message


def _check_groups(function: str, weight: Shape, groups: object) -> int:
    """Return the number of groups, which must divide the weight's first axis."""
    count = integer(function, "groups", groups)
    if count < 1 or weight[0] % count:
        raise ValueError(
            f"{function}: expected groups to be a positive divisor of the weight's first axis "
            f"({weight[0]} in shape {weight}), got {count}"
        )
    return count


def _check_bias(function: str, bias: Shape | None, channels: int) -> None:
    """Check the shape of the bias, if there is one."""
    if bias is not None and bias != (channels,):
        raise ValueError(
            f"{function}: expected bias of shape ({channels},), one value per output channel, "
            f"got shape {bias}"
        )


@cached(trusted=5)
def conv_geometry(
    function: str,
    rank: int,
    input: Shape,
    weight: Shape,
    bias: Shape | None,
    stride: object,
    padding: object,
    dilation: object,
    groups: object,
) -> Convolution:
    """Describe a convolution, from its operands' shapes."""
    check_ranks(function, rank, input, weight, "M, C / groups")
    count = _check_groups(function, weight, groups)
    _check_channels(function, rank, input, weight[1] * count, weight, count)
    _check_bias(function, bias, weight[0])
    window = parse_window(
        function,
        input[-rank:],
        weight[2:],
        stride,
        padding,
        dilation,
        kernel_name="weight's kernel",
    )
    check_result_size(function, (*input[: -rank - 1], weight[0], *geometry.output_shape(window)))
    return Convolution(window, count)


def transposed_geometry(
    function: str,
    rank: int,
    input: Shape,
    weight: Shape,
    bias: Shape | None,
    stride: object,
    padding: object,
    output_padding: object,
    groups: object,
    dilation: object,
) -> Convolution:
    """Describe the convolution that is being transposed."""
    check_ranks(function, rank, input, weight, "C, M / groups")
    count = _check_groups(function, weight, groups)
    _check_channels(function, rank, input, weight[0], weight, count)
    _check_bias(function, bias, weight[1] * count)
    small, kernel = input[-rank:], weight[2:]
    steps = sizes(function, "stride", stride, rank)
    gaps = sizes(function, "dilation", dilation, rank)
    pairs = padding_pairs(function, padding, rank)
    extra = sizes(function, "output_padding", output_padding, rank, minimum=0)
    if any(n >= max(step, gap) for n, step, gap in zip(extra, steps, gaps, strict=True)):
        raise ValueError(
            f"{function}: expected output_padding to be less than stride {steps} or dilation "
            f"{gaps}, got {output_padding!r}"
        )
    covered = geometry.covered_shape(small, geometry.spans(kernel, gaps), steps, pairs)
    large = geometry.padded_shape(covered, tuple((0, n) for n in extra))
    if any(size < 1 for size in large):
        raise ValueError(
            f"{function}: expected padding that leaves some output, got {padding!r}, "
            f"which leaves spatial shape {large}"
        )
    check_result_size(function, (*input[: -rank - 1], weight[1] * count, *large))
    return Convolution(geometry.sliding_window(large, small, kernel, steps, gaps, pairs), count)


def _check_channels(
    function: str, rank: int, input: Shape, channels: int, weight: Shape, groups: int
) -> None:
    if input[-rank - 1] != channels:
        expected = f"{channels} channels, for weight of shape {weight} and groups={groups}"
        raise ValueError(channel_mismatch(function, rank, input, expected, input[-1] == channels))
