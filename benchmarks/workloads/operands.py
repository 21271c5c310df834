"""The seeded arrays of a workload, which every contender's process makes for itself."""

import functools
import math

import numpy as np

from benchmarks.workloads import Workload

OFFSET_DEVIATION = 2
BOX_SIDES = (32, 512)


@functools.lru_cache(maxsize=1)
def operands(workload: Workload, seed: int = 0) -> dict[str, np.ndarray]:
    """Make the arrays, under the names of the operator's arguments."""
    rng = np.random.default_rng(seed)
    make = _layer_operands if workload.differentiable else _overlap_operands
    arrays = make(workload, rng)
    floats = {name: workload.dtype for name, array in arrays.items() if array.dtype.kind == "f"}
    if "boxes" in floats and workload.dtype == "float16":
        floats["boxes"] = "float32"  # as in mixed precision: float16 would move their corners
    return arrays | {name: arrays[name].astype(dtype, copy=False) for name, dtype in floats.items()}


def upstream(workload: Workload, shape: tuple[int, ...]) -> np.ndarray:
    """Make the gradient that arrives at the output."""
    gy = np.random.default_rng(1).standard_normal(shape, np.float32)
    return gy.astype(workload.dtype, copy=False)


def _layer_operands(workload: Workload, rng: np.random.Generator) -> dict[str, np.ndarray]:
    arrays = {"input": rng.standard_normal(workload.input, np.float32)}
    if workload.weight:
        arrays["weight"] = rng.standard_normal(workload.weight, np.float32)
    if workload.family == "normalization":
        shape = workload.params.get("normalized_shape", workload.input[1])
        arrays |= {name: rng.standard_normal(shape, np.float32) for name in ("weight", "bias")}
    if workload.offset_groups:
        arrays |= _deformation(workload, rng)
    if workload.boxes:
        arrays["boxes"] = _regions(workload, rng)
    if "indices" in workload.roles:
        arrays["indices"] = _one_index_per_window(workload, rng)
    return arrays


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
    # The offset's gradient jumps at whole numbers: keep clear, so that no rounding can cross one.
    # torchvision finds positions in the data's dtype, and float16 holds sixteenths up to 128.
    steps = 8 if workload.dtype == "float16" else 1024
    arrays = {"offset": (np.floor(offset * steps) + 0.5) / steps}
    if workload.mask:
        arrays["mask"] = rng.random((batch, taps, *output), np.float32)
    return arrays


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
