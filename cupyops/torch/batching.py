"""What an operator does under ``vmap``: one call on a longer batch, or one for each item."""

import math
from collections.abc import Sequence, Set
from typing import Any

import torch

from cupyops.torch.calls import Call, Kind, Tensors, packed, unpack

# Repeating an operand of more elements than this costs more than another call does.
_MOST_REPEATED = 2**15


def map_over(kind: Kind, info: Any, axes: Sequence[Any], *arguments: Any) -> tuple[Any, Any]:
    """Give an operator's results for each item, along a new first axis."""
    call, given = unpack(kind, arguments)
    mapped = {i: x.movedim(axes[i], 0) for i, x in enumerate(given) if axes[i] is not None}
    operands = [mapped.get(index, x) for index, x in enumerate(given)]
    results = _as_one_batch(call, operands, mapped.keys(), info.batch_size)
    if results is None:
        results = _one_by_one(call, operands, mapped.keys(), info.batch_size)
    return packed(results), packed([None if y is None else 0 for y in results])


def _as_one_batch(call: Call, operands: Tensors, mapped: Set[int], count: int) -> Tensors | None:
    joined = [index for index in call.primitive.per_image if operands[index] is not None]
    if not mapped <= set(joined):
        return None
    if any(math.prod(operands[i].shape) > _MOST_REPEATED for i in joined if i not in mapped):
        return None
    shapes: list[Any] = [
        None if x is None else x.shape[int(i in mapped) :] for i, x in enumerate(operands)
    ]
    primitive = call.primitive.repeated(count, *shapes)
    if primitive is None:
        return None
    longer = list(operands)
    for index in joined:
        longer[index] = operands[index].expand(count, *shapes[index]).flatten(0, 1)
    results = call.caller.for_rules().apply(primitive, *longer)
    batches = count, shapes[joined[0]][0]
    return [None if y is None else y.unflatten(0, batches) for y in results]


def _one_by_one(call: Call, operands: Tensors, mapped: Set[int], count: int) -> Tensors:
    if count == 0:  # One item of zeros shows the results' shapes.
        zeros = [
            x.sum(0, True, dtype=x.dtype) if i in mapped else x for i, x in enumerate(operands)
        ]
        return [None if y is None else y[:0] for y in _one_by_one(call, zeros, mapped, 1)]
    columns = [x.unbind() if index in mapped else [x] * count for index, x in enumerate(operands)]
    rows = [call.caller.apply(call.primitive, *row) for row in zip(*columns, strict=True)]
    return [None if ys[0] is None else torch.stack(ys) for ys in zip(*rows, strict=True)]
