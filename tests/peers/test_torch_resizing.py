"""interpolate, pad and convolution's padding_mode against PyTorch, where PyTorch is right."""

import pytest
import torch
import torch.nn.functional as F

from tests.convolution.builders import conv
from tests.operators.calls import Call
from tests.operators.seeded import normal
from tests.peers.derivatives import assert_first_derivatives_agree, assert_second_derivatives_agree

SIZES = (5, 12, 9)
TARGETS = [
    {"size": (7, 5, 20)},
    {"size": (2, 1, 4)},
    {"scale_factor": (2.0, 0.5, 3.0)},
    {"scale_factor": (1.7, 0.7, 1.35)},
    {"scale_factor": (1.7, 0.7, 1.35), "recompute_scale_factor": True},
]
INTERPOLATING = [("linear", 1), ("bilinear", 2), ("bicubic", 2), ("trilinear", 3)]
every_target = pytest.mark.parametrize("target", TARGETS, ids=str)
every_rank = pytest.mark.parametrize("rank", [1, 2, 3])


def resizing(rank, target, **options):
    target = {key: v[-rank:] if isinstance(v, tuple) else v for key, v in target.items()}
    return Call.of("interpolate", input=normal(2, 3, *SIZES[-rank:]), **target, **options)


def assert_agree(call, device, peer):
    assert_first_derivatives_agree(call.astype("float32"), device, peer)
    assert_first_derivatives_agree(call, device, peer)
    assert_second_derivatives_agree(call, device, peer)


@every_target
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(("mode", "rank"), INTERPOLATING)
def test_linear_and_cubic(device, mode, rank, align_corners, target):
    call = resizing(rank, target, mode=mode, align_corners=align_corners)
    assert_agree(call, device, F.interpolate)


@every_target
@every_rank
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "area"])
def test_nearest_and_area(device, mode, rank, target):
    assert_agree(resizing(rank, target, mode=mode), device, F.interpolate)


@every_target
@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "lanczos"])
def test_antialias(device, mode, target):
    assert_agree(resizing(2, target, mode=mode, antialias=True), device, F.interpolate)


@every_rank
@pytest.mark.parametrize("amounts", [(2, 3, 0, 4, 1, 1), (-2, 3, 2, -1, -1, -1)], ids=str)
@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_pad(device, mode, amounts, rank):
    options = {"pad": amounts[: 2 * rank], "mode": mode} | (
        {"value": 1.5} if mode == "constant" else {}
    )
    assert_agree(Call.of("pad", input=normal(2, 3, *SIZES[-rank:]), **options), device, F.pad)


def through_a_module(input, weight, bias, **options):
    kind = getattr(torch.nn, f"Conv{input.ndim - 2}d")
    module = kind(input.shape[1], len(weight), weight.shape[2:], **options)
    return torch.func.functional_call(module, {"weight": weight, "bias": bias}, input)


@every_rank
@pytest.mark.parametrize("padding_mode", ["zeros", "reflect", "replicate", "circular"])
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_convolutions_padding_mode(device, padding_mode, rank):
    shape, kernel = (2, 4, *SIZES[-rank:]), (3, 2, 4)[-rank:]
    for window in (
        {"padding": (1, 3, 2)[-rank:], "stride": 2, "groups": 2},
        {"padding": "same", "dilation": (2, 3, 1)[-rank:]},
    ):
        call = conv(shape, 6, kernel, **window).having(padding_mode=padding_mode)
        assert_agree(call, device, through_a_module)
