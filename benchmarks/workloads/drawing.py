"""Random layers of every family, with shapes, dtypes and layouts that no network has."""

import math
from collections.abc import Callable
from dataclasses import replace
from random import Random

from benchmarks.workloads import LAYOUTS, Workload

# These keep the slowest peer's call to a fraction of a second.
_MOST_ELEMENTS = 2**22
_MOST_TERMS = 2**27
# On longer axes, the peers' float32 positions are too coarse for them to judge our results.
_LONGEST_SAMPLED = 2**11
_LONGEST_RESIZED = 2**13

Shape = tuple[int, ...]


def draw(family: str, number: int) -> Workload:
    """Make the layer that has this number in one of the `FAMILIES`."""
    rng = Random(f"{family} {number}")
    while True:
        workload, terms = FAMILIES[family](rng)
        if 0 < terms <= _MOST_TERMS:
            break
    dtypes = ["float32"] * 4 + ["float64", "float32" if workload.op == "nms" else "float16"]
    if workload.op.startswith(("max", "pad")) or "nearest" in workload.params.get("mode", ""):
        dtypes += ["uint8"] * 2
    dtype = rng.choice(dtypes)
    return replace(
        workload,
        name=f"{family}-{number}",
        dtype=dtype,
        layout=rng.choice(["contiguous", *LAYOUTS]),
        only=("forward",) if dtype == "uint8" else ("forward", "train"),
    )


def _about(rng: Random, least: int, most: int) -> int:
    """Draw a whole number whose logarithm is uniform."""
    return round(math.exp(rng.uniform(math.log(least), math.log(max(least, most)))))


def _maps(rng: Random, *ranks: int) -> Shape:
    """Draw (N, C, *spatial). Cutting the elements' logarithm at random makes many thin axes."""
    elements = _about(rng, 2**17, _MOST_ELEMENTS) if rng.random() < 0.9 else _about(rng, 4, 2**12)
    shares = [rng.choice([0, rng.random() / 2]), rng.choice([0, rng.random(), 2 * rng.random()])]
    shares += [rng.uniform(0.05, 1.5) for _ in range(rng.choice(ranks))]
    return tuple(round(elements ** (share / sum(shares))) for share in shares)


def _window(rng: Random, size: Shape) -> tuple[Shape, dict[str, Shape], int]:
    """Draw a kernel, with its stride and padding, and count a plane's windows."""
    longest, dense = rng.choice([3, 9, 1001]), rng.random() < 0.6
    kernel = tuple(_about(rng, 1, min(n, longest)) | dense for n in size)
    stride = tuple(1 if dense else _about(rng, 1, 2 * k) for k in kernel)
    padding = tuple(k // 2 * dense for k in kernel)
    axes = zip(size, kernel, stride, padding, strict=True)
    windows = math.prod((n + 2 * p - k) // s + 1 for n, k, s, p in axes)
    return kernel, {"stride": stride, "padding": padding}, windows


def _layer(op: str, shape: Shape, params: dict, family: str = "", **fields: object) -> Workload:
    return Workload("", family, op.format(f"{len(shape) - 2}d"), shape, params, **fields)


def _pooling(rng: Random) -> tuple[Workload, int]:
    shape, op = _maps(rng, 1, 2, 3), rng.choice(["max_pool{}", "avg_pool{}"])
    if rng.random() < 0.25:
        size = tuple(_about(rng, 1, n) for n in shape[2:])
        return _layer(f"adaptive_{op}", shape, {"output_size": size}), math.prod(shape)
    kernel, params, windows = _window(rng, shape[2:])
    terms = math.prod(shape[:2] + kernel) * windows
    return _layer(op, shape, params | {"kernel_size": kernel}), terms


def _convolution(rng: Random) -> tuple[Workload, int]:
    shape, kind = _maps(rng, 1, 2, 3), rng.random()
    (batch, channels), filters = shape[:2], rng.choice([1, _about(rng, 1, 256)])
    if kind < 0.1:
        terms = math.prod(shape) * max(filters, 16 * filters // shape[-1])
        return _layer("linear", shape, {}, weight=(filters, shape[-1])), terms
    groups = rng.choice([1, 1, channels])
    kernel, params, windows = _window(rng, shape[2:])
    op, weight = "conv{}", (groups * filters, channels // groups, *kernel)
    results = windows
    if kind < 0.3:
        op, weight = "conv_transpose{}", (channels, filters, *kernel)
        windows = math.prod(shape[2:])
        results = windows * math.prod(params["stride"])
    terms = batch * max(windows * math.prod(weight) // 4, 16 * results * groups * filters)
    return _layer(op, shape, params | {"groups": groups}, weight=weight), terms


def _deformable(rng: Random) -> tuple[Workload, int]:
    shape, filters = _maps(rng, 2), _about(rng, 1, 64)
    kernel, params, windows = _window(rng, shape[2:])
    weight = (filters, shape[1], *kernel)
    terms = shape[0] * windows * math.prod(weight[1:]) * 64 * (max(shape[2:]) <= _LONGEST_SAMPLED)
    return _layer("deform_conv2d", shape, params, weight=weight, offset_groups=1), terms


def _boxes(rng: Random) -> tuple[Workload, int]:
    shape, boxes, side = _maps(rng, 2), _about(rng, 1, 2000), _about(rng, 1, 64)
    if rng.random() < 0.2:
        return _layer("nms", shape[2:], {"iou_threshold": 0.5}, boxes=boxes), boxes**2
    op, scale = rng.choice(["roi_pool", "roi_align"]), 2.0 ** -rng.randrange(6)
    area = math.prod(min(n, round(256 * scale)) + side for n in shape[2:])
    params = {"output_size": side, "spatial_scale": scale}
    return _layer(op, shape, params, boxes=boxes), 8 * boxes * shape[1] * area


def _sampling(rng: Random) -> tuple[Workload, int]:
    shape = _maps(rng, 2, 3)
    params = {
        "mode": rng.choice(["nearest", "bilinear", "bicubic"][: 7 - len(shape)]),
        "padding_mode": rng.choice(["zeros", "border", "reflection"]),
        "align_corners": False,
    }
    grid = rng.choice([{}, {"rotation": 10}, {"points": _about(rng, 1, 2**16)}])
    samples = math.prod(shape[:2]) * grid.get("points", math.prod(shape[2:]))
    terms = 32 * samples * (max(shape[2:]) <= _LONGEST_SAMPLED)
    return _layer("grid_sample", shape, params, "warp", **grid), terms


def _resizing(rng: Random) -> tuple[Workload, int]:
    shape = _maps(rng, 1, 2, 3)
    if rng.random() < 0.25:
        amounts = tuple(_about(rng, 1, n) - 1 for n in shape[:1:-1] for _ in "ab")
        mode = rng.choice(["constant", "reflect", "replicate", "circular"])
        return _layer("pad", shape, {"pad": amounts, "mode": mode}), 32 * math.prod(shape)
    scale = _about(rng, 1, 128) / 32
    size = tuple(math.ceil(n * scale) for n in shape[2:])
    modes = [["linear"], ["bilinear", "bicubic"], ["trilinear"]][len(size) - 1]
    params = {"size": size, "mode": rng.choice([*modes, *modes, "nearest", "area"])}
    if params["mode"].startswith("bi"):
        params["antialias"] = rng.random() < 0.3
    terms = 16 * math.prod(shape[:2] + size) * (max(shape[2:]) <= _LONGEST_RESIZED)
    return _layer("interpolate", shape, params, "zoom"), terms


def _normalization(rng: Random) -> tuple[Workload, int]:
    shape = _maps(rng, 1, 2, 3)
    options = {
        "batch_norm": {"running_mean": None, "running_var": None, "training": True},
        "instance_norm": {},
        "group_norm": {"num_groups": rng.choice([1, shape[1]])},
        "layer_norm": {"normalized_shape": shape[rng.randrange(1, len(shape)) :]},
    }
    op = rng.choice(list(options))
    return _layer(op, shape, options[op], "normalization"), math.prod(shape) * (shape[-1] > 2)


def _elementwise(rng: Random) -> tuple[Workload, int]:
    shape = _maps(rng, 1, 2, 3)
    op = rng.choice(["relu", "elu", "silu", "gelu", "tanh", "softplus", "softmax", "log_softmax"])
    params = {"axis": rng.randrange(len(shape))} if "softmax" in op else {}
    return _layer(op, shape, params), math.prod(shape)


# Each gives a layer and a measure of its work, which is zero if the layer will not do.
FAMILIES: dict[str, Callable[[Random], tuple[Workload, int]]] = {
    "pooling": _pooling,
    "convolution": _convolution,
    "deformable": _deformable,
    "boxes": _boxes,
    "sampling": _sampling,
    "resizing": _resizing,
    "normalization": _normalization,
    "elementwise": _elementwise,
}
