"""Sampling against PyTorch, on the inputs where PyTorch is right."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import cupyops.torch as ops
from tests.operators.checks import assert_close
from tests.operators.seeded import normal
from tests.peers.adapted import operands, result
from tests.peers.derivatives import assert_first_derivatives_agree, assert_second_derivatives_agree
from tests.sampling import builders

# PyTorch has no circular edge, and no cubic for volumes.
FORMS = [
    (mode, rank) for mode in builders.MODES for rank in (2, 3) if (mode, rank) != ("bicubic", 3)
]
every_form = pytest.mark.parametrize(("mode", "rank"), FORMS)
every_edge = pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
both_alignments = pytest.mark.parametrize("align_corners", [False, True])
ATTENTIONS = [
    builders.ms_deform_attn(2, [(9, 12), (5, 6), (3, 3), (1, 2)], 8, 32, 7, 4).labelled("detr"),
    builders.ms_deform_attn(3, [(7, 5)], 3, 5, queries=11, points=9).labelled("one level"),
    builders.ms_deform_attn(1, [(3, 4, 5), (2, 2, 3)], 2, 16, 6, 2).labelled("3d"),
]


def sampling(rank, **options):
    return builders.grid_sample((2, 3, *(4, 6, 11)[-rank:]), (3, 5, 7)[-rank:], **options)


def attention(value, spatial_shapes, sampling_locations, attention_weights):
    """One grid_sample for each level, with the heads as more images."""
    batch, queries, heads, _, points, rank = sampling_locations.shape
    levels = value.split([int(np.prod(size)) for size in spatial_shapes], dim=1)
    total = 0
    for level, (pixels, size) in enumerate(zip(levels, spatial_shapes, strict=True)):
        images = pixels.permute(0, 2, 3, 1).reshape(batch * heads, -1, *size)
        grid = 2 * sampling_locations[:, :, :, level].transpose(1, 2) - 1
        grid = grid.reshape(batch * heads, *[1] * (rank - 2), queries, points, rank)
        samples = F.grid_sample(images, grid, align_corners=False)
        samples = samples.reshape(batch, heads, -1, queries, points)
        total = total + torch.einsum("nhcqp,nqhp->nqhc", samples, attention_weights[:, :, :, level])
    return total.flatten(2)


@every_form
@every_edge
@both_alignments
def test_grid_sample(device, mode, rank, padding_mode, align_corners):
    call = sampling(rank, mode=mode, padding_mode=padding_mode, align_corners=align_corners)
    for dtype in "float32", "float64":
        assert_first_derivatives_agree(call.astype(dtype), device, F.grid_sample)
    assert_second_derivatives_agree(call, device, F.grid_sample)


@every_form
@every_edge
@both_alignments
def test_values_at_whole_and_half_pixels(device, mode, rank, padding_mode, align_corners):
    size = tuple(np.array([2, 4, 8][-rank:]) + align_corners)  # so that nothing is rounded
    halves = np.random.default_rng(0).integers(-20, 36, (200, rank)) / 2
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    grid = builders.normalized(halves, size, align_corners)
    call = builders.in_pixels(normal(*size), grid, normalized=True, **options)
    expected = F.grid_sample(*map(torch.tensor, call.inputs.values()), **options)
    assert_close(call.run(device)[0], expected.numpy())


@pytest.mark.parametrize("padding_mode", ["zeros", "border"])
@pytest.mark.parametrize("rank", [2, 3])
def test_slopes_at_whole_pixels(device, rank, padding_mode):
    size = (3, 5, 9)[-rank:]
    grid = builders.normalized(builders.whole_positions(size, beyond=2), size, True)
    grid = grid.reshape(*[1] * rank, -1, rank)
    call = sampling(rank, padding_mode=padding_mode, align_corners=True)
    call = call.having(input=normal(1, 2, *size), grid=grid)
    assert_first_derivatives_agree(call, device, F.grid_sample)


@pytest.mark.parametrize("call", ATTENTIONS, ids=str)
def test_attention(device, call):
    for dtype in "float32", "float64":
        assert_first_derivatives_agree(call.astype(dtype), device, attention)
    assert_second_derivatives_agree(call, device, attention)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_adapter_takes_spatial_shapes_as_a_tensor(put, dtype):
    call = ATTENTIONS[0]
    as_tensor = call.having(spatial_shapes=put(np.array(call.options["spatial_shapes"], dtype)))
    y = result(as_tensor, operands(call, put))
    assert_close(y.detach().cpu().numpy(), call.expected()[0])


@pytest.mark.parametrize("grid_dtype", [torch.bfloat16, torch.float16, torch.float64])
@pytest.mark.parametrize("labels", ["bool", "uint8", "int64"])
def test_the_adapter_takes_a_label_map_beside_any_float_grid(put, labels, grid_dtype):
    call = sampling(2, mode="nearest")
    x = np.random.default_rng(0).integers(-(2**62), 2**62, (2, 3, 6, 11)).clip(0).astype(labels)
    grid = put(call.inputs["grid"]).to(grid_dtype).requires_grad_()
    y = ops.grid_sample(put(x), grid, "nearest")
    (expected,) = call.having(input=x, grid=grid.detach().double().cpu().numpy()).expected()
    np.testing.assert_array_equal(y.cpu().numpy(), expected, strict=True)


@pytest.mark.cpu
@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    "call",
    [
        builders.grid_sample((1, 2, 3, 5000), (4, 9)),
        builders.ms_deform_attn(1, [(2, 5000), (3, 4)], 2, 8, queries=5, points=2),
    ],
    ids=str,
)
def test_the_adapter_does_not_narrow_float32_positions(call, dtype, autocast):
    """Either narrow dtype would move them by whole pixels."""
    tensors = operands(call.astype(np.float32))
    tensors[call.first] = tensors[call.first].detach().to(dtype).requires_grad_()
    exact = {key: tensor.detach().double().requires_grad_() for key, tensor in tensors.items()}
    with torch.autocast("cpu", dtype, enabled=autocast):
        y = result(call, tensors)
    expected = result(call, exact)
    torch.testing.assert_close(y, expected.to(dtype))
    y.sum().backward()
    expected.sum().backward()
    torch.testing.assert_close(tensors.pop(call.first).grad, exact[call.first].grad.to(dtype))
    for key, tensor in tensors.items():
        assert_close(tensor.grad.numpy(), exact[key].grad.numpy(), what=key)


@pytest.mark.cpu
def test_the_adapter_refuses_a_grid_narrower_than_its_input_outside_autocast():
    x, grid = torch.randn(1, 2, 4, 5), torch.rand(1, 3, 3, 2).bfloat16()
    with pytest.raises(TypeError, match=r"grid_sample: expected grid .* got torch.bfloat16"):
        ops.grid_sample(x, grid)
    with torch.autocast("cpu", torch.bfloat16):
        y = ops.grid_sample(x, grid)
    torch.testing.assert_close(y, F.grid_sample(x, grid.float(), align_corners=False))
