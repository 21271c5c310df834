"""The seeded arrays of a workload, which every contender's process makes for itself."""

import functools
import math

import numpy as np

from benchmarks.workloads import Workload

OFFSET_DEVIATION = 2
BOX_SIDES = (32, 512)
# These stay float32 beside integers, and beside float16, which would move the positions.
_WIDE = ("boxes", "grid", "sampling_locations", "attention_weights")


@functools.lru_cache(maxsize=1)
def operands(workload: Workload, seed: int = 0) -> dict[str, np.ndarray]:
    """Make the arrays, under the names of the operator's arguments."""
    rng = np.random.default_rng(seed)
    if workload.is_attention:
        arrays = _attention_operands(workload, rng)
    elif workload.differentiable:
        arrays = _layer_operands(workload, rng)
    else:
        arrays = _overlap_operands(workload, rng)
    floats = {name: workload.dtype for name, array in arrays.items() if array.dtype.kind == "f"}
    if workload.dtype not in ("float32", "float64"):
        floats |= {name: "float32" for name in _WIDE if name in floats}
    arrays |= {name: arrays[name].astype(dtype, copy=False) for name, dtype in floats.items()}
    first = next(iter(arrays))
    return arrays | {first: _laid_out(arrays[first], workload.layout)}


def _laid_out(array: np.ndarray, layout: str) -> np.ndarray:
    if layout == "channels_last":
        return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)
    if layout == "fortran":
        return np.asfortranarray(array)
    if layout == "strided":
        return array.repeat(2, -1)[..., ::2]
    return array.astype(array.dtype.newbyteorder()) if layout == "swapped" else array


def upstream(workload: Workload, shape: tuple[int, ...]) -> np.ndarray:
    """Make the gradient that arrives at the output."""
    gy = np.random.default_rng(1).standard_normal(shape, np.float32)
    return gy.astype(workload.dtype, copy=False)


def _layer_operands(workload: Workload, rng: np.random.Generator) -> dict[str, np.ndarray]:
    arrays = {workload.differentiable[0]: _pixels(workload, rng)}
    if workload.weight:
        arrays["weight"] = rng.standard_normal(workload.weight, np.float32)
    if workload.family == "normalization":
        shape = workload.params.get("normalized_shape", workload.input[1])
        arrays |= {name: rng.standard_normal(shape, np.float32) for name in ("weight", "bias")}
    if workload.offset_groups:
        arrays |= _deformation(workload, rng)
    if workload.boxes:
        arrays["boxes"] = _regions(workload, rng)
    if workload.affine:
        arrays["theta"] = _theta(workload)
    elif "grid" in workload.roles:
        arrays["grid"] = _grid(workload, rng)
    if "indices" in workload.roles:
        arrays["indices"] = _one_index_per_window(workload, rng)
    return arrays


def _pixels(workload: Workload, rng: np.random.Generator) -> np.ndarray:
    if np.dtype(workload.dtype).kind == "f":
        return rng.standard_normal(workload.input, np.float32)
    return rng.integers(np.iinfo(workload.dtype).max, size=workload.input, dtype=workload.dtype)


def _overlap_operands(workload: Workload, rng: np.random.Generator) -> dict[str, np.ndarray]:
    count, image = workload.boxes, np.array(workload.size)
    if "scores" not in workload.roles:
        return {name: _corners(count, image, rng) for name in workload.roles}
    # Distinct scores, since libraries order ties differently.
    arrays = {"boxes": _corners(count, image, rng), "scores": (1 + rng.permutation(count)) / count}
    if workload.classes:
        # torchvision may shift each class's boxes far away, which must not round them.
        arrays["boxes"] = np.round(16 * arrays["boxes"]) / 16
        arrays["idxs"] = rng.integers(workload.classes, size=count)
    return arrays


def _deformation(workload: Workload, rng: np.random.Generator) -> dict[str, np.ndarray]:
    size, kernel = np.array(workload.size), np.array(workload.weight[2:])
    padded = size + 2 * np.array(workload.per_axis("padding", 0))
    reach = (kernel - 1) * workload.per_axis("dilation") + 1
    output = (padded - reach) // workload.per_axis("stride") + 1
    batch, taps = workload.input[0], workload.offset_groups * math.prod(kernel)
    offset = OFFSET_DEVIATION * rng.standard_normal((batch, taps * len(size), *output), np.float32)
    # torchvision finds positions in the data's dtype, and float16 holds sixteenths up to 128.
    arrays = {"offset": _never_whole(offset, 8 if workload.dtype == "float16" else 1024)}
    if workload.mask:
        arrays["mask"] = rng.random((batch, taps, *output), np.float32)
    return arrays


def _grid(workload: Workload, rng: np.random.Generator) -> np.ndarray:
    batch, extent = workload.input[0], np.array(workload.size[::-1])
    rank, middle = len(extent), (extent - 1) / 2
    if workload.points:
        pixels = rng.random((batch, *[1] * (rank - 1), workload.points, rank)) * (extent - 1)
    elif workload.rotation:
        turned = (_identity(workload.size) - middle) @ _turn(workload).T
        pixels = np.stack([turned + middle] * batch)
    else:
        offsets = rng.standard_normal((batch, *workload.size, rank), np.float32)
        pixels = _identity(workload.size) + OFFSET_DEVIATION * offsets
    return (_never_whole(pixels) - middle) / ((extent - workload.params["align_corners"]) / 2)


def _turn(workload: Workload) -> np.ndarray:
    angle, turn = math.radians(workload.rotation), np.eye(len(workload.size))
    turn[:2, :2] = [[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]
    return turn


def _theta(workload: Workload) -> np.ndarray:
    return np.stack([np.pad(_turn(workload), ((0, 0), (0, 1)))] * workload.input[0])


def _attention_operands(workload: Workload, rng: np.random.Generator) -> dict[str, np.ndarray]:
    batch, pixels, heads, _ = workload.input
    levels = workload.params["spatial_shapes"]
    extents = np.array(levels)[:, None, ::-1]
    rank, shape = len(levels[0]), (batch, workload.queries, heads, len(levels), workload.points)
    if workload.queries == pixels:  # an encoder, whose queries are the pixels
        places = [(_identity(size).reshape(-1, rank) + 0.5) / size[::-1] for size in levels]
        centres = np.concatenate(places)[:, None, None, None]
    else:
        centres = rng.random((*shape[:2], 1, 1, 1, rank))
    offsets = OFFSET_DEVIATION * rng.standard_normal((*shape, rank), np.float32)
    weights = rng.random(shape, np.float32)
    return {
        "value": rng.standard_normal(workload.input, np.float32),
        "sampling_locations": (_never_whole(centres * extents - 0.5 + offsets) + 0.5) / extents,
        "attention_weights": weights / weights.sum((-2, -1), keepdims=True),
    }


def _identity(size: tuple[int, ...]) -> np.ndarray:
    """Give each pixel its own position, x first."""
    return np.stack(np.indices(size)[::-1], axis=-1)


def _never_whole(positions: np.ndarray, steps: int = 1024) -> np.ndarray:
    """Keep clear of whole numbers, where gradients jump, so that no rounding can cross one."""
    return (np.floor(positions * steps) + 0.5) / steps


def _regions(workload: Workload, rng: np.random.Generator) -> np.ndarray:
    # torchvision's ps_roi_pool leaves out the last row and column, so no box may reach them.
    margin = 2 if workload.op == "ps_roi_pool" else 0
    image = (np.array(workload.size) - margin) / workload.params["spatial_scale"]
    images = np.sort(rng.integers(workload.input[0], size=workload.boxes))
    return np.column_stack([images, _corners(workload.boxes, image, rng)])


def _corners(count: int, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    extent = image[::-1]  # corners run (x, y, z), against the order of the array's axes
    sides = np.minimum(np.exp(rng.uniform(*np.log(BOX_SIDES), (count, len(extent)))), extent)
    starts = rng.random(sides.shape) * (extent - sides)
    return np.hstack([starts, starts + sides])


def _one_index_per_window(workload: Workload, rng: np.random.Generator) -> np.ndarray:
    kernel = workload.per_axis("kernel_size")
    cells = [
        window * k + rng.integers(k, size=workload.input)
        for window, k in zip(np.indices(workload.size), kernel, strict=True)
    ]
    return np.ravel_multi_index(cells, np.multiply(workload.size, kernel))
