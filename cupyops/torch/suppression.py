"""The operator of `nms` and `batched_nms`. No primitive serves, since values decide its length."""

from typing import Any, NoReturn

import torch
from torch._subclasses import FakeTensor

import cupyops
from cupyops.core.arguments import real
from cupyops.core.settings import Settings
from cupyops.functions.boxes.overlap import checked_candidates
from cupyops.torch import cuda, sharing
from cupyops.torch.operands import Operand
from cupyops.torch.readability import check_stored

NAME = "kept_boxes"
SCHEMA = "(Tensor boxes, Tensor scores, Tensor? idxs, float threshold, bool check_values) -> Tensor"
# Older versions lack the second, which has Inductor leave the operator out of its CUDA graphs.
TAGS = tuple(
    getattr(torch.Tag, name)
    for name in ("dynamic_output_shape", "cudagraph_unsafe")
    if hasattr(torch.Tag, name)
)


def suppress(boxes: Operand, scores: Operand, iou_threshold: object, idxs: Any = None) -> Operand:
    """Stand in for `cupyops.nms` or `cupyops.batched_nms`."""
    function, settings, _ = boxes.caller
    checked_candidates(function, *[x for x in (boxes, scores, idxs) if x is not None])
    tensors = [None if x is None else x.computable() for x in (boxes, scores, idxs)]
    threshold = real(function, "iou_threshold", iou_threshold)
    kept = torch.ops.cupyops.kept_boxes.default(*tensors, threshold, settings.check_values)
    return Operand(kept, boxes.caller)


def compute(boxes: Any, scores: Any, idxs: Any, threshold: float, check_values: bool) -> Any:
    """Give the rows that are kept."""
    function, tensors = _function(idxs), {"boxes": boxes, "scores": scores}
    if idxs is not None:
        tensors["idxs"] = idxs
    for name, tensor in tensors.items():
        check_stored(function, name, tensor)
    if cuda.is_capturing(boxes):
        _refuse(idxs, "be captured in a CUDA graph")
    settings = Settings.current()._replace(check_values=check_values)
    with sharing.running(settings, boxes):
        rows = getattr(cupyops, function)(*sharing.to_arrays([*tensors.values()]), threshold)
        kept = boxes.new_empty(len(rows), dtype=torch.int64)
        sharing.to_arrays([kept])[0][...] = rows
    return kept


def outline(boxes: Any, scores: Any, idxs: Any, threshold: float, check_values: bool) -> Any:
    """Give a result whose length is a new symbol."""
    if not isinstance(boxes, FakeTensor):
        _refuse(idxs, "run on meta tensors")
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


def map_over(info: Any, axes: Any, boxes: Any, scores: Any, idxs: Any, *_: object) -> NoReturn:
    """Refuse ``vmap``."""
    _refuse(idxs, "be mapped by vmap")


def _function(idxs: object) -> str:
    return "nms" if idxs is None else "batched_nms"


def _refuse(idxs: object, what: str) -> NoReturn:
    function = _function(idxs)
    raise RuntimeError(
        f"{function}: cupyops.torch.{function} cannot {what}, since values decide its length"
    )
