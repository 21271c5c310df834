"""MultiScaleDeformableAttention in the place of transformers' own."""

import copy
import pickle

import pytest
import torch
from transformers.models.deformable_detr import modeling_deformable_detr

import cupyops
from benchmarks import deformable_detr
from benchmarks.deformable_detr import (
    TINY_SIZE,
    batch,
    detector,
    forward,
    train,
    with_our_attention,
)
from benchmarks.report import read_region
from cupyops.torch import MultiScaleDeformableAttention

pytestmark = pytest.mark.cpu
TheirAttention = modeling_deformable_detr.MultiScaleDeformableAttention
# The last two give the decoder boxes, rather than points, to sample round.
VARIANTS = {
    "plain": {},
    "refined": {"with_box_refine": True, "auxiliary_loss": True},
    "two-stage": {"with_box_refine": True, "two_stage": True},
}
LEVELS = [(9, 13), (5, 7), (1, 4)]


def norm(tensor):
    return tensor.detach().double().norm().item()


def count(model, kind):
    return sum(isinstance(module, kind) for module in model.modules())


def attend(module, value, locations, weights):
    shapes, starts = torch.tensor(LEVELS), torch.tensor([0, 117, 152])
    return module(value, shapes, LEVELS, starts, locations, weights, 64)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.float64, 1e-12)], ids=str
)
def test_a_detector_has_the_same_outputs_and_gradients(variant, dtype, tolerance):
    theirs, padded = detector(tiny=True, **VARIANTS[variant]).to(dtype), batch(2, TINY_SIZE, dtype)
    ours = with_our_attention(theirs)
    close = {"rtol": 0, "atol": tolerance}
    torch.testing.assert_close(forward(ours, padded), forward(theirs, padded), **close)

    (output, *gradients), (expected, *wanted) = train(ours, padded), train(theirs, padded)
    torch.testing.assert_close(output, expected, **close)
    names = [name for name, parameter in theirs.named_parameters() if parameter.requires_grad]
    # A softmax cancels its keys' bias, whose gradient is then pure rounding.
    floor = 1e-4 * max(map(norm, wanted))
    for name, got, want in zip(names, gradients, wanted, strict=True):
        assert norm(got - want) <= tolerance * max(norm(want), floor), name
        if any(part in name for part in ("sampling_offsets", "attention_weights", "value_proj")):
            assert norm(want) > floor, name


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("autocast", [False, True], ids=["converted", "autocast"])
def test_a_narrow_detector_is_as_near_to_float32_as_before(dtype, autocast):
    theirs, stored = detector(tiny=True), torch.float32 if autocast else dtype
    (exact,) = forward(theirs, batch(2, TINY_SIZE))
    theirs, padded = theirs.to(stored), batch(2, TINY_SIZE, stored)
    with torch.autocast("cpu", dtype, enabled=autocast):
        (before,), (after,) = forward(theirs, padded), forward(with_our_attention(theirs), padded)
    assert after.dtype == before.dtype
    assert norm(after - exact) < 1.5 * norm(before - exact)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("autocast", [False, True], ids=["converted", "autocast"])
@pytest.mark.parametrize("wide", [(), (1,), (1, 2)], ids=["none", "locations", "both"])
def test_narrow_results_are_rounded_once_beside_float32_operands(dtype, autocast, wide):
    """Autocast leaves reference points in float32, and on a GPU the softmax too."""
    torch.manual_seed(0)
    points = 2, 5, 4, len(LEVELS), 3
    drawn = torch.randn(2, 156, 4, 8), 1.4 * torch.rand(*points, 2) - 0.2, torch.rand(points)
    operands = [(x if i in wide else x.to(dtype)).requires_grad_() for i, x in enumerate(drawn)]
    exact = [x.detach().double().requires_grad_() for x in operands]
    with torch.autocast("cpu", dtype, enabled=autocast):
        y = attend(MultiScaleDeformableAttention(), *operands)
    expected, gy = attend(TheirAttention(), *exact), torch.randn_like(y)

    assert y.dtype == dtype
    results = y, *torch.autograd.grad(y, operands, gy)
    wanted = expected, *torch.autograd.grad(expected, exact, gy.double())
    for got, want in zip(results, wanted, strict=True):
        assert norm(got - want) < torch.finfo(dtype).eps / 2 * norm(want)


def test_replacing_changes_every_attention_and_nothing_else():
    model = detector(tiny=True).eval()
    state, modules = model.state_dict(keep_vars=True), dict(model.named_modules())
    assert MultiScaleDeformableAttention.replace_in(model) == 4
    assert count(model, MultiScaleDeformableAttention) == 4
    for name, module in model.named_modules():
        assert (module is modules[name]) != isinstance(modules[name], TheirAttention)
        assert not module.training
    after = model.state_dict(keep_vars=True)
    assert list(after) == list(state)
    assert all(after[name] is state[name] for name in state)
    assert MultiScaleDeformableAttention.replace_in(model) == 4


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["deepcopy", "pickle"]
)
def test_a_copy_keeps_our_attention(clone):
    model, inputs = with_our_attention(detector(tiny=True)), batch(1, TINY_SIZE)
    twin = clone(model)
    assert count(twin, MultiScaleDeformableAttention) == 4
    assert torch.equal(*forward(twin, inputs), *forward(model, inputs))


def test_a_model_with_nothing_to_replace_is_refused():
    namesake = type("MultiScaleDeformableAttention", (torch.nn.Linear,), {})
    with pytest.raises(ValueError, match="got a Sequential with none"):
        MultiScaleDeformableAttention.replace_in(torch.nn.Sequential(namesake(2, 2)))
    with pytest.raises(TypeError, match=r"expected model to be a torch\.nn\.Module, got dict"):
        MultiScaleDeformableAttention.replace_in({})


def test_the_benchmark_tabulates_both_modes(tmp_path, monkeypatch):
    for library in (torch, cupyops):
        monkeypatch.setattr(library, "set_num_threads", lambda threads: None)
    page = tmp_path / "page.md"
    deformable_detr.main(["--shrink", "--rounds=1", f"--write={page}"])
    assert [row["Mode"] for row in read_region(page, "deformable-detr")] == ["forward", "train"]
