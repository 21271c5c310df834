"""cupyops.torch in the place of torchvision's modules and functions."""

import copy
import pickle

import pytest
import torch
import torchvision
from torch.testing import assert_close
from torchvision.models import detection

import cupyops.torch as ops

pytestmark = pytest.mark.cpu


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def values_and_gradients(module, *inputs):
    y = module(*inputs)
    wanted = [x for x in inputs if x.requires_grad] + list(module.parameters())
    return y, torch.autograd.grad(y.square().sum(), wanted)


@pytest.mark.parametrize("bias", [False, True])
def test_deform_conv2d_takes_torchvisions_arguments_and_state(bias):
    arguments = (4, 6, (3, 2), 2, 1, (1, 2), 2, bias)
    theirs = torchvision.ops.DeformConv2d(*arguments)
    torch.manual_seed(0)
    ours = ops.DeformConv2d(*arguments)
    assert_close(ours.state_dict(), theirs.state_dict())
    theirs.reset_parameters()
    ours.load_state_dict(theirs.state_dict())
    shapes = (2, 4, 7, 7), (2, 24, 4, 4), (2, 12, 4, 4)
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert_close(*(values_and_gradients(module.double(), *inputs) for module in (ours, theirs)))


def test_deform_conv3d_with_zero_offsets_is_conv3d():
    ours, theirs = (
        kind(4, 2, 3, padding=1, groups=2) for kind in (ops.DeformConv3d, torch.nn.Conv3d)
    )
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn(1, 4, 3, 4, 5)
    for module in copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)):
        assert_close(module(x, torch.zeros(1, 81, 3, 4, 5)), theirs(x))
    assert "kernel_size=(3, 3, 3)" in repr(ours)


def test_channels_must_divide_into_groups():
    with pytest.raises(ValueError, match=r"DeformConv2d: expected out_channels .* 2, got 3"):
        ops.DeformConv2d(4, 3, 1, groups=2)


@pytest.mark.parametrize(
    ("name", "arguments"), [("RoIAlign", ((2, 3), 0.5, 2, True)), ("RoIPool", (2, 0.5))]
)
def test_box_modules(name, arguments):
    x = torch.randn(2, 3, 6, 7, requires_grad=True)
    boxes = torch.tensor([[1, 0.4, 1, 9, 10], [0, 2, 3, 7.2, 8]])
    ours, theirs = (getattr(source, name)(*arguments) for source in (ops, torchvision.ops))
    assert_close(values_and_gradients(ours, x, boxes), values_and_gradients(theirs, x, boxes))


def small_mask_rcnn():
    pyramid = detection.backbone_utils.BackboneWithFPN(
        torchvision.models.mobilenet_v3_small().features[:5],
        return_layers={"0": "0", "1": "1", "3": "2", "4": "3"},
        in_channels_list=[16, 16, 24, 40],
        out_channels=8,
    )
    return detection.MaskRCNN(
        pyramid,
        min_size=64,
        max_size=64,
        box_batch_size_per_image=16,
        box_head=detection.faster_rcnn.TwoMLPHead(8 * 7 * 7, 16),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(16, num_classes=3),
        mask_head=detection.mask_rcnn.MaskRCNNHeads(8, [8], dilation=1),
        mask_predictor=detection.mask_rcnn.MaskRCNNPredictor(8, 8, num_classes=3),
    )


def test_mask_rcnn_has_the_same_losses_and_gradients(monkeypatch):
    # In float32, rounding alone flips a few ReLUs, and that moves the gradients.
    model = small_mask_rcnn().double()
    images = list(torch.rand(2, 3, 64, 64, dtype=torch.float64))
    targets = [
        {
            "boxes": torch.tensor([[4.0, 6, 40, 50], [20, 10, 60, 35]]).double() + shift,
            "labels": torch.tensor([1, 2]),
            "masks": (torch.rand(2, 64, 64) > 0.5).to(torch.uint8),
        }
        for shift in (0, 2.5)
    ]

    def train_step():
        torch.manual_seed(1)
        losses = model(images, targets)
        return losses, torch.autograd.grad(sum(losses.values()), list(model.parameters()))

    calls = []

    def roi_align(*args, **kwargs):
        calls.append(args[0].requires_grad)
        return ops.roi_align(*args, **kwargs)

    expected_losses, expected_gradients = train_step()
    monkeypatch.setattr(torchvision.ops.poolers, "roi_align", roi_align)
    monkeypatch.setattr(detection.roi_heads, "roi_align", roi_align)
    losses, gradients = train_step()
    assert set(calls) == {True, False}  # the features, and the target masks
    assert_close(losses, expected_losses)
    for actual, expected in zip(gradients, expected_gradients, strict=True):
        assert (actual - expected).norm() <= 1e-9 * expected.norm() + 1e-12
