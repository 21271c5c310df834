"""The libraries that scientists filter and resample with. They take one channel, forward only.

Each writes into an array that it is given, and has its positions ready in the form that it likes.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.contenders import Step
from benchmarks.workloads import Workload
from benchmarks.workloads.operands import operands

Call = Callable[[np.ndarray, np.ndarray], object]  # takes an image and fills a result


class ImageLibrary(ABC):
    """A library of functions from one array to another, with no axes for a batch or channels."""

    def prepare(self, workload: Workload, mode: str) -> Step | None:
        """Give the call to time, if the library has one that computes the same."""
        if mode != "forward" or workload.input[:2] != (1, 1) or workload.dtype == "float16":
            return None
        size = workload.size
        if _is_centred_filter(workload):
            call = self.filter(workload)
        elif workload.op == "interpolate" and not workload.params.get("antialias"):
            call, size = self.zoom(workload), _zoomed_size(workload)
        elif workload.op == "grid_sample" and not workload.points:
            call = self.warp(workload)
        else:
            return None
        x, y = operands(workload)["input"][0, 0], np.empty((1, 1, *size), workload.dtype)

        def step() -> list[np.ndarray]:
            call(x, y[0, 0])
            return [y]

        return call and step

    @abstractmethod
    def filter(self, workload: Workload) -> Call | None:
        """Give a maximum, a mean or a correlation, over zeros beyond the edge."""

    @abstractmethod
    def zoom(self, workload: Workload) -> Call | None:
        """Give a change of size."""

    @abstractmethod
    def warp(self, workload: Workload) -> Call | None:
        """Give a sampling at a grid, or at an affine map of the pixels."""

    def to_numpy(self, result: np.ndarray) -> np.ndarray:
        """Pass a result on: it is on the host already."""
        return result


class SciPy(ImageLibrary):
    """`scipy.ndimage`, which has one thread. Its cubic is a spline, and so not ours."""

    def __init__(self, gpu: bool, threads: int) -> None:
        import scipy.ndimage

        self.ndimage, self.versions = scipy.ndimage, {"SciPy": scipy.__version__}

    def filter(self, workload: Workload) -> Call:
        """Give a filter. A kernel along one axis has a faster function of its own."""
        kernel = _kernel(workload)
        if workload.op.startswith("max"):
            return lambda x, y: self.ndimage.maximum_filter(x, kernel, output=y, mode="nearest")
        if workload.op.startswith("avg"):
            return lambda x, y: self.ndimage.uniform_filter(x, kernel, y, "constant")
        weight, axis = operands(workload)["weight"][0, 0], np.argmax(kernel)
        if weight.size == kernel[axis]:
            return lambda x, y: self.ndimage.correlate1d(x, weight.ravel(), axis, y, "constant")
        return lambda x, y: self.ndimage.correlate(x, weight, y, "constant")

    def zoom(self, workload: Workload) -> Call | None:
        """Give a change of size."""
        params, factors = workload.params, np.divide(_zoomed_size(workload), workload.size)
        if params["mode"] == "nearest" or (order := _order(workload)) not in (0, 1):
            return None
        grid_mode = not params.get("align_corners")
        return lambda x, y: self.ndimage.zoom(x, factors, y, order, "nearest", grid_mode=grid_mode)

    def warp(self, workload: Workload) -> Call | None:
        """Give a warp. SciPy's coordinates are in array order."""
        edges = {"zeros": "grid-constant", "border": "nearest"}
        order, edge = _order(workload), edges.get(workload.params.get("padding_mode", "zeros"))
        if order not in (0, 1) or not edge:
            return None
        if workload.affine:
            matrix, offset = _pixel_map(workload)
            matrix, offset = matrix[::-1, ::-1], offset[::-1]
            return lambda x, y: self.ndimage.affine_transform(
                x, matrix, offset, output=y, order=order, mode=edge
            )
        positions = np.ascontiguousarray(np.moveaxis(_pixel_grid(workload), -1, 0)[::-1])
        return lambda x, y: self.ndimage.map_coordinates(x, positions, y, order, edge)


class OpenCv(ImageLibrary):
    """OpenCV, which has no volumes, and takes a signal as one row."""

    def __init__(self, gpu: bool, threads: int) -> None:
        import cv2

        cv2.setNumThreads(threads)
        self.cv2, self.versions = cv2, {"OpenCV": cv2.__version__}

    def prepare(self, workload: Workload, mode: str) -> Step | None:
        """Give the call to time."""
        return super().prepare(workload, mode) if len(workload.size) < 3 else None

    def filter(self, workload: Workload) -> Call:
        """Give a filter. Even along one axis, `filter2D` is faster than `sepFilter2D`."""
        cv2, (height, width) = self.cv2, (1, *_kernel(workload))[-2:]
        zeros = {"borderType": cv2.BORDER_CONSTANT}
        if workload.op.startswith("max"):
            call = partial(cv2.dilate, kernel=np.ones((height, width), np.uint8))
        elif workload.op.startswith("avg"):
            call = partial(cv2.blur, ksize=(width, height), **zeros)
        else:
            weight = operands(workload)["weight"].reshape(height, width)
            call = partial(cv2.filter2D, ddepth=-1, kernel=weight, **zeros)
        return _on_rows(call)

    def zoom(self, workload: Workload) -> Call | None:
        """Give a change of size. Whole factors need not the slower, exact form of the nearest."""
        cv2, size, method = self.cv2, _zoomed_size(workload), self._method(workload)
        if method is None or workload.params.get("align_corners"):
            return None
        if workload.params["mode"] == "nearest-exact" and np.mod(size, workload.size).any():
            method = cv2.INTER_NEAREST_EXACT
        return _on_rows(partial(cv2.resize, dsize=(*size[::-1], 1)[:2], interpolation=method))

    def warp(self, workload: Workload) -> Call | None:
        """Give a warp."""
        cv2, method = self.cv2, self._method(workload)
        edges = {"zeros": cv2.BORDER_CONSTANT, "border": cv2.BORDER_REPLICATE}
        if (edge := edges.get(workload.params.get("padding_mode", "zeros"))) is None:
            return None
        if workload.affine:
            matrix, flags = np.column_stack(_pixel_map(workload)), method | cv2.WARP_INVERSE_MAP
            return lambda x, y: cv2.warpAffine(x, matrix, y.shape[::-1], y, flags, edge)
        across, down = np.moveaxis(_pixel_grid(workload), -1, 0).astype(np.float32, order="C")
        return lambda x, y: cv2.remap(x, across, down, method, y, edge)

    def _method(self, workload: Workload) -> int | None:
        methods = {0: self.cv2.INTER_NEAREST, 1: self.cv2.INTER_LINEAR, 3: self.cv2.INTER_CUBIC}
        return methods.get(_order(workload))


def _on_rows(function: Callable[..., object]) -> Call:
    return lambda x, y: function(np.atleast_2d(x), dst=np.atleast_2d(y))


def _kernel(workload: Workload) -> tuple[int, ...]:
    return workload.weight[2:] or workload.per_axis("kernel_size")


def _is_centred_filter(workload: Workload) -> bool:
    """Say whether each pixel gets one result, from a dense window round it."""
    if workload.op[:-2] not in ("max_pool", "avg_pool", "conv") or workload.weight[:1] > (1,):
        return False
    steps = workload.per_axis("stride", 1 if workload.weight else 0) + workload.per_axis("dilation")
    centred = tuple(2 * n + 1 for n in workload.per_axis("padding", 0))
    return set(steps) == {1} and _kernel(workload) == centred


def _order(workload: Workload) -> int | None:
    """Give the degree of the interpolating polynomial, if there is one."""
    mode = workload.params.get("mode", "bilinear")
    return next(
        (n for name, n in (("nearest", 0), ("linear", 1), ("cubic", 3)) if name in mode), None
    )


def _zoomed_size(workload: Workload) -> tuple[int, ...]:
    scaled = map(math.floor, np.multiply(workload.size, workload.per_axis("scale_factor")))
    return workload.params.get("size") or tuple(scaled)


def _ruler(workload: Workload) -> tuple[np.ndarray, np.ndarray]:
    """Give the pixels in one unit of a grid's coordinates, and the pixel of their origin."""
    extent = np.array(workload.size[::-1])
    return (extent - workload.params["align_corners"]) / 2, (extent - 1) / 2


def _pixel_grid(workload: Workload) -> np.ndarray:
    unit, middle = _ruler(workload)
    return operands(workload)["grid"][0] * unit + middle


def _pixel_map(workload: Workload) -> tuple[np.ndarray, np.ndarray]:
    """Give the matrix and the offset that take a result's pixel to its source, x first."""
    (unit, middle), theta = _ruler(workload), operands(workload)["theta"][0]
    matrix = unit[:, None] * theta[:, :-1] / unit
    return matrix, unit * theta[:, -1] + middle - matrix @ middle
