"""Hypothesis strategies for valid calls, with shapes that cross vector widths and tiles.

Each takes the most multiply-adds that a call may need; larger draws are cut down to it.
"""

import math

from hypothesis import strategies as st

from tests.boxes.builders import box_iou, nms, roi
from tests.convolution.builders import conv, conv_transpose
from tests.deformable.builders import deform_conv
from tests.operators.window_axes import pad_pairs, per_axis
from tests.pooling.builders import pool, unpool

WIDEST = 70
seeds = st.integers(0, 2**16)
box_dtypes = st.sampled_from(["float32", "float64"])


def spread(high, low=1):
    """Hypothesis favours its first choice, so put the middle of the range first."""
    return st.sampled_from(sorted(range(low, high + 1), key=lambda n: abs(2 * n - low - high)))


def each_axis(rank, strategy):
    return st.tuples(*[strategy] * rank)


@st.composite
def shapes(draw, rank, channels, elements, smallest=(1, 1, 1)):
    """Draw (N, C, ...). Rows are cut last, since they meet the vector loops."""
    limits = (5, 20, WIDEST)[-rank:]
    sizes = [draw(st.integers(1, 3)), *(draw(spread(limit)) for limit in limits)]
    floors = [1, *smallest[-rank:]]
    sizes = list(map(max, sizes, floors))
    for axis, floor in enumerate(floors):
        while channels * math.prod(sizes) > elements and sizes[axis] > floor:
            sizes[axis] -= 1
    return (sizes[0], channels, *sizes[1:])


@st.composite
def windows(draw, rank, dilated=True, overhang=0, longest=7):
    """Draw a kernel, its options, and the smallest input that fits it.

    Half the draws are the regular windows of real networks, which have kernels of their own.
    """
    longest = min(longest, 5 if rank == 3 else 7)
    if draw(st.booleans()):
        size = draw(st.sampled_from([n for n in (3, 2, 1, 5, 7) if n <= longest]))
        kernel = (draw(st.sampled_from([size, 1])), size, size)[-rank:]
        stride, dilation = draw(st.integers(1, 2)), (1,) * rank
        padding = draw(st.sampled_from([tuple((k - 1) // 2 for k in kernel), 0]))
    else:
        kernel = draw(each_axis(rank, spread(longest)))
        stride = draw(each_axis(rank, spread(4)))
        dilation = draw(each_axis(rank, st.integers(1, 3 if dilated else 1)))
        padding = tuple(
            draw(each_axis(2, st.integers(0, (k - 1) * d + overhang)))
            for k, d in zip(kernel, dilation, strict=True)
        )
    axes = zip(kernel, dilation, pad_pairs(padding, rank), strict=True)
    smallest = tuple(max((k - 1) * d + 1 - sum(pads), 1) for k, d, pads in axes)
    options = {"stride": stride, "padding": padding} | ({"dilation": dilation} if dilated else {})
    return kernel, options, smallest


@st.composite
def sliding_pools(draw, family, work):
    rank, ceil_mode = draw(spread(3)), draw(st.booleans())
    kernel, options, smallest = draw(windows(rank, dilated=family == "max_pool"))
    smallest = (1,) * rank if ceil_mode else smallest
    shape = draw(shapes(rank, draw(spread(WIDEST)), work // 50, smallest))
    if family == "max_pool":
        options["return_indices"] = draw(st.booleans())
    else:
        options["count_include_pad"] = draw(st.booleans())
        options["divisor_override"] = draw(st.sampled_from([None, None, 3]))
    options |= {"kernel_size": kernel, "ceil_mode": ceil_mode}
    return pool(f"{family}{rank}d", shape, draw(seeds), **options)


@st.composite
def adaptive_pools(draw, family, work):
    rank = draw(spread(3))
    shape = draw(shapes(rank, draw(spread(WIDEST)), work // 50))
    options = {"output_size": tuple(draw(spread(size + 2)) for size in shape[2:])}
    if family == "adaptive_max_pool":
        options["return_indices"] = draw(st.booleans())
    return pool(f"{family}{rank}d", shape, draw(seeds), **options)


@st.composite
def unpools(draw, work):
    rank = draw(spread(3))
    shape = draw(shapes(rank, draw(spread(9)), work // 500))
    kernel, stride = (draw(each_axis(rank, spread(3))) for _ in range(2))
    return unpool(rank, shape, draw(seeds), kernel_size=kernel, stride=stride)


@st.composite
def channels(draw, products):
    """Draw groups, channels and filters, from depthwise to dense, with at most `products` pairs."""
    widest = draw(st.sampled_from([WIDEST, 1, 8]))
    width, filters = draw(spread(widest)), draw(spread(max(widest, 2)))
    groups = draw(spread(WIDEST // max(width, filters)))
    while groups * width * filters > max(products, 1):
        groups, width, filters = (max(n * 3 // 4, 1) for n in (groups, width, filters))
    return groups, groups * width, groups * filters


@st.composite
def convolutions(draw, family, work):
    rank = draw(st.integers(2, 3) if family == "deform_conv" else spread(3))
    longest = 9 - 2 * rank if family == "deform_conv" else 7
    kernel, options, smallest = draw(windows(rank, overhang=2, longest=longest))
    work //= math.prod(kernel) * (2**rank if family == "deform_conv" else 1)
    groups, inputs, filters = draw(channels(work // 16))
    if family == "conv_transpose":
        steps = per_axis(options["stride"], rank)
        options["output_padding"] = tuple(draw(st.integers(0, step - 1)) for step in steps)
        pads = pad_pairs(options["padding"], rank)
        smallest = tuple(
            sum(pad) // step + 2 * any(pad) or 1 for pad, step in zip(pads, steps, strict=True)
        )
    shape = draw(shapes(rank, inputs, work // max(filters // groups, 4), smallest))
    if family == "deform_conv":
        divisors = [n for n in range(1, 9) if inputs % n == 0]
        options |= {"offset_groups": draw(st.sampled_from(divisors)), "mask": draw(st.booleans())}
    build = {"conv": conv, "conv_transpose": conv_transpose, "deform_conv": deform_conv}[family]
    return build(shape, filters, kernel, draw(st.booleans()), draw(seeds), groups=groups, **options)


@st.composite
def rois(draw, name, work):
    sensitive = name.startswith("ps_")
    rank = 2 if sensitive else draw(st.integers(2, 3))
    bins = draw(each_axis(rank, spread(3 if sensitive or rank == 3 else 8)))
    depth = draw(spread(18)) * math.prod(bins) if sensitive else draw(spread(WIDEST))
    options = {"output_size": bins, "spatial_scale": draw(st.sampled_from([1, 0.25, 0.3, 1.7]))}
    if "align" in name:
        options["sampling_ratio"] = draw(st.integers(-1, 3))
    if name == "roi_align":
        options["aligned"] = draw(st.booleans())
    shape = draw(shapes(rank, depth, work // 20))
    return roi(name, shape, draw(spread(9)), draw(box_dtypes), draw(seeds), **options)


def box_functions(name):
    ranks, counts = st.integers(2, 3), spread(2 * WIDEST)
    if name == "box_iou":
        return st.builds(box_iou, ranks, counts, counts, box_dtypes, seeds)
    classes = spread(5) if name == "batched_nms" else st.none()
    thresholds = st.sampled_from([0.3, 0.0, 0.7, 1.0])
    return st.builds(nms, ranks, counts, classes, box_dtypes, seeds, thresholds)


def calls(family, work):
    """Return the strategy for one family of operators."""
    if family in ("max_pool", "avg_pool"):
        return sliding_pools(family, work)
    if family == "max_unpool":
        return unpools(work)
    if "adaptive" in family:
        return adaptive_pools(family, work)
    if "conv" in family:
        return convolutions(family, work)
    return rois(family, work) if "roi" in family else box_functions(family)
