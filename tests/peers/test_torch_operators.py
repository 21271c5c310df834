"""Values and gradients against PyTorch and torchvision, given the very same arguments.

The calls keep clear of the inputs on which we differ from them on purpose.
"""

import numpy as np
import pytest
import torch
import torchvision

from tests.boxes.builders import box_iou, corners, nms, roi
from tests.convolution.builders import conv, conv_transpose
from tests.deformable.builders import deform_conv
from tests.elementwise.cases import BROADCASTING
from tests.operators.catalogue import CATALOGUE
from tests.operators.seeded import normal
from tests.peers.derivatives import (
    as_tensors,
    assert_first_derivatives_agree,
    assert_second_derivatives_agree,
)
from tests.pooling.builders import pool, unpool


def windowed(rank):
    shape, suffix = (2, 12, *(6, 11, 19)[-rank:]), f"{rank}d"
    kernel, stride = (2, 3, 4)[-rank:], (1, 2, 3)[-rank:]
    for ceil_mode in (False, True):
        window = {"kernel_size": kernel, "stride": stride, "padding": 1, "ceil_mode": ceil_mode}
        yield pool("max_pool" + suffix, shape, dilation=2, return_indices=True, **window)
        for padded in (False, True):
            yield pool("avg_pool" + suffix, shape, count_include_pad=padded, **window)
    if rank > 1:
        yield pool("avg_pool" + suffix, shape, kernel_size=2, divisor_override=3)
    bins = (4, 13, 5)[-rank:]
    yield pool("adaptive_max_pool" + suffix, shape, output_size=bins, return_indices=True)
    yield pool("adaptive_avg_pool" + suffix, shape, output_size=bins)

    pooling = pool("max_pool" + suffix, shape, kernel_size=2, return_indices=True)
    maxima, indices = pooling.expected()
    unpooling = unpool(rank, maxima.shape, kernel_size=(2,) * rank, output_size=shape)
    yield unpooling.having(indices=indices)

    for groups in (1, 3, 12):
        window = {"stride": stride, "padding": 1, "dilation": 2, "groups": groups}
        yield conv(shape, 12, kernel, **window)
        yield conv_transpose(shape, 12, kernel, output_padding=1, **window)
    yield conv(shape, 5, kernel, bias=False, padding="same")


def from_torchvision():
    shape = (3, 12, 11, 19)
    window = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}
    yield deform_conv(shape, 6, (3, 2), groups=2, offset_groups=3, **window)
    plain = deform_conv(shape, 5, (3, 3), mask=False)
    yield plain
    yield plain.having(offset=plain.inputs["offset"].round())  # slopes at whole positions

    grid = {"output_size": (2, 3), "spatial_scale": 0.3}
    rois = [roi("roi_pool", shape, 40, **grid)]
    for ratio in (-1, 2):
        rois.append(roi("ps_roi_align", shape, 40, sampling_ratio=ratio, **grid))
        for aligned in (False, True):
            rois.append(roi("roi_align", shape, 40, sampling_ratio=ratio, aligned=aligned, **grid))
    for call in rois:
        boxes = call.constants["boxes"]
        yield call.having(boxes=boxes[boxes[:, 0] >= 0])
    # torchvision leaves out the last row and column, and rounds the end differently in backward.
    inside = np.column_stack([np.arange(30) % 3, corners(30, (7, 13)).clip(0).round()])
    yield roi("ps_roi_pool", shape, 0, output_size=(2, 3)).having(boxes=inside)


def peer(call, tensors):
    if call.name in ("concatenate", "stack"):
        return (getattr(torch, call.name)(list(tensors.values()), call.options["axis"]),)
    if call.name in BROADCASTING:  # whose operands have NumPy's names
        return (getattr(torch, call.name)(*(tensors[key] for key in call.parameters)),)
    if call.name == "hardsigmoid":  # whose own gradient has a float32 constant, and no derivative
        return (torch.nn.functional.relu6(tensors["input"] + 3) / 6,)
    options = {{"axis": "dim", "shape": "size"}.get(k, k): v for k, v in call.options.items()}
    homes = (torchvision.ops, torch.nn.functional, torch)
    function = next(getattr(home, call.name) for home in homes if hasattr(home, call.name))
    results = function(**tensors, **options)
    return results if isinstance(results, tuple) else (results,)


def first_result(call):
    return lambda **arguments: peer(call, {key: arguments[key] for key in call.arrays})[0]


def in_dtype(call, dtype):
    """torchvision wants boxes in the input's dtype."""
    boxes = {key: a.astype(dtype) for key, a in call.constants.items() if a.dtype.kind == "f"}
    return call.astype(dtype).having(**boxes)


FROM_TORCH = [call for rank in (1, 2, 3) for call in windowed(rank)]
FROM_TORCH += [call for call in CATALOGUE if call.family == "elementwise" or call.name == "linear"]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("call", [*FROM_TORCH, *from_torchvision()], ids=str)
def test_values_and_gradients(device, call, dtype):
    call = in_dtype(call, dtype)
    assert_first_derivatives_agree(call, device, first_result(call))
    _, *indices = peer(call, as_tensors(call))
    for actual, wanted in zip(call.run(device)[1:], indices, strict=True):
        np.testing.assert_array_equal(actual, wanted.numpy(), strict=True)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("call", FROM_TORCH, ids=str)
def test_second_derivatives(device, call):
    assert_second_derivatives_agree(call, device, first_result(call))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "call",
    [box_iou(2, 40, 70), nms(2, 300), nms(2, 300, classes=4)],
    ids=str,
)
def test_box_functions(device, call, dtype):
    if "scores" in call.constants:  # torchvision does not promise an order among equal scores
        call = call.having(scores=normal(300))
    call = in_dtype(call, dtype)
    expected = peer(call, as_tensors(call))[0].numpy()
    np.testing.assert_array_equal(call.run(device)[0], expected, strict=True)
