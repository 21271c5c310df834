"""Overlaps of boxes, and greedy suppression."""

import numpy as np


def as_geometry(boxes):
    return boxes.astype(np.float64 if boxes.dtype.type is np.float64 else np.float32)


def box_iou(boxes1, boxes2):
    boxes1, boxes2 = as_geometry(boxes1), as_geometry(boxes2)
    dtype = np.result_type(boxes1, boxes2)
    start1, end1 = np.split(boxes1.astype(dtype)[:, None], 2, axis=-1)
    start2, end2 = np.split(boxes2.astype(dtype)[None], 2, axis=-1)
    shared = (np.minimum(end1, end2) - np.maximum(start1, start2)).clip(min=0).prod(-1)
    union = (end1 - start1).prod(-1) + (end2 - start2).prod(-1) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union != 0)


def nms(boxes, scores, iou_threshold):
    return batched_nms(boxes, scores, np.zeros(len(boxes)), iou_threshold)


def batched_nms(boxes, scores, idxs, iou_threshold):
    clashes = (box_iou(boxes, boxes).astype(np.float64) > iou_threshold) & (idxs[:, None] == idxs)
    kept = []
    for i in sorted(range(len(boxes)), key=lambda i: -scores[i].item()):
        if not clashes[i, kept].any():
            kept.append(i)
    return np.array(kept, np.int64)
