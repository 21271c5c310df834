"""Intersection over union, and non-maximum suppression."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cupyops.autograd import Variable, call
from cupyops.backends import backend_for
from cupyops.core.arguments import Real, check_result_size, real
from cupyops.core.arrays import Array, converted, namespace, on_device
from cupyops.core.dtypes import FLOAT32, FLOAT64, geometry_dtype
from cupyops.core.roles import BOXES, Role, roles
from cupyops.core.settings import config
from cupyops.functions.boxes.findings import unless_found
from cupyops.functions.boxes.primitives import BoxIou, Suppress
from cupyops.functions.boxes.rows import CORNERS
from cupyops.functions.operands import checked_arrays, is_recorded
from cupyops.functions.operators import OPERATORS, operator
from cupyops.functions.signatures import Indices, Plain

_SCORED = roles(boxes=BOXES, scores=Role("ignored", "fiu"))
_CLASSIFIED = roles(**_SCORED, idxs=Role("ignored", "fiub"))

# By the dtype and the rank.
_LARGEST_CORNER = {(FLOAT32, 2): 1e18, (FLOAT32, 3): 1e12, (FLOAT64, 2): 1e153, (FLOAT64, 3): 1e102}


@operator(BoxIou.operands)
def box_iou(boxes1: Variable | Plain, boxes2: Variable | Plain) -> Plain:
    """Find the intersection over union of every pair of boxes. An empty union gives 0.

    Parameters
    ----------
    boxes1, boxes2 : array, shapes (K, 4) and (L, 4)
        Rows ``(x1, y1, x2, y2)``, or for volumes ``(x1, y1, z1, x2, y2, z2)``, of any real dtype.
        There is no gradient, so a Variable that requires one is refused.

    Returns
    -------
    array, shape (K, L)
        float64 if either input is, otherwise float32.

    Examples
    --------
    >>> cupyops.box_iou(np.array([[0, 0, 2, 2]]), np.array([[0, 0, 2, 1], [2, 2, 3, 3]]))
    array([[0.5, 0. ]], dtype=float32)
    """
    a, b = checked_arrays("box_iou", BoxIou.operands, boxes1, boxes2)
    for name, operand, array in ("boxes1", boxes1, a), ("boxes2", boxes2, b):
        _check_corners("box_iou", name, array)
        if is_recorded(operand):
            raise ValueError(
                f"box_iou: expected {name} to require no gradient, since the result has none, "
                f"got a Variable that requires one; pass {name}.array"
            )
    if a.shape[1] != b.shape[1]:
        raise ValueError(
            f"box_iou: expected boxes2 to have {a.shape[1]} columns, as boxes1 has, "
            f"got shape {b.shape}"
        )
    primitive = BoxIou(None)
    ((shape, dtype),) = primitive.results(a, b)
    check_result_size("box_iou", shape)
    a, b = converted(a, dtype), converted(b, dtype)
    iou: Plain = call(primitive.checked(CornerCheck("box_iou")), a, b)
    return iou


@operator(_SCORED)
def nms(boxes: Variable | Plain, scores: Variable | Plain, iou_threshold: Real) -> Indices:
    """Keep the boxes that no better kept box overlaps by more than a threshold.

    Parameters
    ----------
    boxes : array, shape (K, 4) or (K, 6)
        As in `box_iou`.
    scores : array, shape (K,)
        Of any real dtype, and not NaN. Equal scores keep their order.
    iou_threshold : float
        A box is suppressed by an IoU strictly above this.

    Returns
    -------
    int64 array
        The rows that are kept, best first.

    Examples
    --------
    >>> boxes = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 30, 30]])
    >>> cupyops.nms(boxes, np.array([0.6, 0.9, 0.3]), 0.5)
    array([1, 2])
    """
    return _suppress("nms", iou_threshold, boxes, scores)


@operator(_CLASSIFIED)
def batched_nms(
    boxes: Variable | Plain, scores: Variable | Plain, idxs: Variable | Plain, iou_threshold: Real
) -> Indices:
    """Apply `nms` to each class of boxes by itself.

    Parameters
    ----------
    boxes, scores, iou_threshold
        As in `nms`.
    idxs : array, shape (K,)
        Each box's class, as any real number.

    Returns
    -------
    int64 array
        The rows that are kept, of all classes, best first.

    Examples
    --------
    >>> boxes = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [0, 1, 10, 11]])
    >>> cupyops.batched_nms(boxes, np.array([0.6, 0.9, 0.3]), np.array([7, 7, 2]), 0.5)
    array([1, 2])
    """
    return _suppress("batched_nms", iou_threshold, boxes, scores, idxs)


def checked_candidates(function: str, *values: object) -> list[Array]:
    """Give the arrays of suppression's boxes, scores and any classes, if they go together."""
    boxes, *columns = checked_arrays(function, OPERATORS[function].operands, *values)
    _check_corners(function, "boxes", boxes)
    for name, column in zip(("scores", "idxs"), columns, strict=False):
        if column.shape != boxes.shape[:1]:
            raise ValueError(
                f"{function}: expected {name} of shape {boxes.shape[:1]}, one value per box, "
                f"got shape {column.shape}"
            )
    return [boxes, *columns]


def _suppress(function: str, iou_threshold: object, *values: object) -> Indices:
    boxes, *columns = checked_candidates(function, *values)
    threshold = real(function, "iou_threshold", iou_threshold)
    boxes = converted(boxes, geometry_dtype(boxes.dtype))
    work = functools.partial(_kept_rows, boxes, threshold, *columns)
    with on_device(boxes):
        kept: Indices = _if_valid(function, work, boxes=boxes, scores=columns[0])
    return kept


def _kept_rows(boxes: Array, threshold: float, scores: Array, idxs: Array = None) -> Array:
    # Sorting the reverse keeps ties in order. Negating would overflow integer scores.
    order = len(scores) - 1 - scores[::-1].argsort(kind="stable")[::-1]
    if idxs is None:
        return order[call(Suppress(threshold), boxes[order], None)]
    idxs = idxs[order]
    by_class = idxs.argsort(kind="stable")
    idxs = idxs[by_class]
    classes = idxs.searchsorted(idxs)  # Small int64 names, however large or fractional the ids.
    kept = namespace(boxes).empty(len(order), bool)
    kept[by_class] = call(Suppress(threshold), boxes[order[by_class]], classes)
    return order[kept]


def _check_corners(function: str, name: str, boxes: Array) -> None:
    if boxes.shape[1:] not in ((4,), (6,)):
        raise ValueError(
            f"{function}: expected {name} of shape (K, 4), with rows ({CORNERS[2]}), or (K, 6), "
            f"with rows ({CORNERS[3]}), got shape {boxes.shape}"
        )


class CornerCheck(NamedTuple):
    """No union of two of the boxes can overflow."""

    function: str

    def guard(self, options: None, operands: Sequence[Array], work: Callable[[], None]) -> None:
        """Do the work, or raise for the first bad box."""
        _if_valid(self.function, work, boxes1=operands[0], boxes2=operands[1])


def _if_valid(function: str, work: Callable[[], Array], **arrays: Array) -> Array:
    """Do the work, but refuse NaN scores, and corners at which a union could overflow."""
    if not config.check_values:
        return work()
    first, second = arrays.values()
    largest = _LARGEST_CORNER[first.dtype, first.shape[1] // 2]
    bounded = (first, largest), (second, math.inf if "scores" in arrays else largest)

    def describe(position: int) -> str:
        name, (array, limit) = list(arrays)[position], bounded[position]
        with on_device(array):
            row = int((abs(array) <= limit).reshape(len(array), -1).all(axis=1).argmin())
            values = array[row].tolist()
        expected = "numbers" if name == "scores" else f"finite, and within ±{limit:g}"
        return f"{function}: expected {name} to be {expected}, got {values} in row {row}"

    return unless_found(backend_for(first).find_beyond(*bounded), describe, work)
