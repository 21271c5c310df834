"""From the boxes that a user has to the rows that a kernel takes."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cupyops.autograd import unwrap
from cupyops.backends import backend_for
from cupyops.core.arrays import Array, converted, namespace, on_device
from cupyops.core.dtypes import check_dtype, geometry_dtype
from cupyops.core.foreign import Foreign
from cupyops.core.geometry import BoxGrid, Shape
from cupyops.core.packing import declare_private
from cupyops.core.roles import BOXES
from cupyops.core.symbolic import exceeds
from cupyops.functions.boxes.findings import unless_found

CORNERS = {2: "x1, y1, x2, y2", 3: "x1, y1, z1, x2, y2, z2"}  # for messages
_EXACT_IN_FLOAT32 = 2**24


def box_rows(function: str, x: Array, boxes: Any, grid: BoxGrid, private: bool) -> Array:
    """Return float32 or float64 rows ``(image, *corners)`` for `x`, from an array or a list."""
    batch = x.shape[0]
    if isinstance(boxes, (list, tuple)):
        rows = _joined(x, _per_image(function, x, boxes, grid.rank), grid.rank)
    else:
        _check_columns(function, "boxes", boxes, grid.rank, indexed=True)
        rows = converted(boxes, geometry_dtype(boxes.dtype), private)
    if private and not isinstance(rows, np.ndarray):
        declare_private(rows)  # A GPU keeps its tables with them, for the backward pass.
    if exceeds(_EXACT_IN_FLOAT32, batch) and rows.dtype == np.float32:
        raise ValueError(
            f"{function}: expected float64 boxes for more than {_EXACT_IN_FLOAT32} images, since "
            f"float32 cannot number them, got a batch of {batch}"
        )
    return rows


def _check_columns(function: str, name: str, boxes: Array, rank: int, indexed: bool) -> None:
    columns = 2 * rank + indexed
    if boxes.shape[1:] != (columns,):
        row = ("image, " if indexed else "") + CORNERS[rank]
        hint = "; for corners alone, pass a list of one array per image"
        raise ValueError(
            f"{function}: expected {name} of shape (K, {columns}), with rows ({row}), for input "
            f"with {rank} spatial axes, got shape {boxes.shape}"
            + (hint if boxes.shape[1:] == (2 * rank,) else "")
        )


def _per_image(function: str, x: Array, boxes: Any, rank: int) -> list[Array]:
    named = {f"boxes[{image}]": corners for image, corners in enumerate(boxes)}
    arrays = unwrap(function, input=x, **named)[1:]
    for name, corners in zip(named, arrays, strict=True):
        check_dtype(function, name, corners, BOXES.kinds)
        _check_columns(function, name, corners, rank, indexed=False)
    if len(arrays) > x.shape[0]:
        raise ValueError(
            f"{function}: expected boxes to list one array for each of {x.shape[0]} images, "
            f"got {len(arrays)} arrays"
        )
    return arrays


def _joined(x: Array, per_image: list[Array], rank: int) -> Array:
    dtype = geometry_dtype(*[corners.dtype for corners in per_image])
    if isinstance(x, Foreign):
        return x.numbered(per_image, 2 * rank, dtype)
    with on_device(x):
        shape = (sum(map(len, per_image)), 1 + 2 * rank)
        rows, start = namespace(x).empty(shape, dtype), 0
        for image, corners in enumerate(per_image):
            stop = start + len(corners)
            rows[start:stop, 0] = image
            rows[start:stop, 1:] = corners
            start = stop
    return rows


class BoxCheck(NamedTuple):
    """Each of the `box_rows` is finite and names an image. `counts` are a list's lengths."""

    function: str
    counts: Shape | None = None

    def guard(self, grid: BoxGrid, operands: Sequence[Array], work: Callable[[], None]) -> None:
        """Do the work, or raise for the first bad box."""
        _, rows = operands
        finding = backend_for(rows).find_bad_box(rows, grid)
        unless_found(finding, functools.partial(self._describe, rows, grid), work)

    def _describe(self, rows: Array, grid: BoxGrid, bad: int) -> str:
        """Say what is wrong with a row, and where the user will find it."""
        batch, (image, *corners) = grid.batch, rows[bad].tolist()
        if not (-1 <= image < batch and image == math.floor(image)):
            return (
                f"{self.function}: expected each image index in boxes to be a whole number from 0 "
                f"to {batch - 1}, or -1 for a padding box, got {image} in row {bad}"
            )
        where = f"row {bad}"
        if self.counts is not None:
            where = f"row {bad - sum(self.counts[: int(image)])} of boxes[{int(image)}]"
        demand = "finite"
        if np.isfinite(corners).all():
            demand += f" with spatial_scale {grid.scale[-grid.rank :]} in {rows.dtype}"
        return f"{self.function}: expected boxes to be {demand}, got corners {corners} in {where}"
