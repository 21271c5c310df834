"""Tracers raise, and never record a result as a constant. Modes that only watch still work."""

import io

import pytest
import torch
from functorch.compile import aot_function, nop
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import cupyops.torch as ops
from tests.peers.adapted import (
    CALLS,
    DEFORM,
    leaves,
    on_tensors,
    operands,
    penalty_gradients,
    result,
)

pytestmark = [
    pytest.mark.cpu,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def pool(x):
    return ops.max_pool2d(x, 2)


def make_fx_with(**options):
    return lambda f, x: make_fx(f, _allow_non_fake_inputs=True, **options)(x)


def compile_whole(f, x):
    torch.compiler.reset()
    return torch.compile(f, fullgraph=True, backend="eager")(x)


DISPATCH_TRACERS = {
    "make_fx": make_fx_with(),
    "make_fx-fake": make_fx_with(tracing_mode="fake"),
    "make_fx-symbolic": make_fx_with(tracing_mode="symbolic"),
    "make_fx-pre_dispatch": make_fx_with(pre_dispatch=True),
    "export": lambda f, x: torch.export.export(Model(f), (x,), strict=False),
    "aot_function": lambda f, x: aot_function(f, nop)(x),
}
TRACERS = DISPATCH_TRACERS | {
    "jit.trace": torch.jit.trace,
    "onnx": lambda f, x: torch.onnx.export(Model(f), (x,), io.BytesIO(), dynamo=False),
    "export-strict": lambda f, x: torch.export.export(Model(f), (x,), strict=True),
    "fullgraph": compile_whole,
    "symbolic_trace": lambda f, x: torch.fx.symbolic_trace(f),
    "jit.script": lambda f, x: torch.jit.script(f),
}
REFUSAL = r"cupyops\.torch cannot be traced"


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_tracer_raises_and_leaves_the_operator_usable(tracer):
    x = torch.randn(1, 1, 4, 4)
    with pytest.raises(RuntimeError, match=REFUSAL):
        TRACERS[tracer](pool, x)
    assert_close(pool(x), torch.nn.functional.max_pool2d(x, 2))


@pytest.mark.parametrize("tracer", ["make_fx", "jit.trace"])
@pytest.mark.parametrize("call", CALLS, ids=str)
def test_every_operator_refuses_even_on_operands_that_are_not_the_traces_inputs(call, tracer):
    tensors = operands(call)
    with pytest.raises(RuntimeError, match=f"{call.name}: {REFUSAL}"):
        TRACERS[tracer](lambda gain: gain * result(call, tensors), torch.ones(()))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("tracer", DISPATCH_TRACERS)
def test_tracing_only_the_backward_pass_raises(tracer, order):
    x, w = torch.ones(1, 1, 4, requires_grad=True), torch.ones(1, 1, 2, requires_grad=True)
    y = ops.conv1d(x, w)
    if order == 2:
        (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match=f"conv1d: {REFUSAL}"):
        TRACERS[tracer](lambda gy: torch.autograd.grad(y, w, gy), torch.ones_like(y))


@pytest.mark.parametrize("tracer", ["jit.trace", "onnx"])
def test_tracing_the_backward_pass_of_a_given_result_raises(tracer):
    x = torch.ones(1, 1, 4, 4, requires_grad=True)
    with pytest.raises(RuntimeError, match=f"max_pool2d: {REFUSAL}"):
        TRACERS[tracer](lambda y: torch.autograd.grad(y.square().sum(), x), pool(x))


def test_a_model_with_one_of_our_modules_cannot_be_scripted():
    with pytest.raises(RuntimeError, match=f"DeformConv2d: {REFUSAL}"):
        torch.jit.script(Model(ops.DeformConv2d(1, 1, 1)))


def test_torch_fx_is_refused_when_only_an_option_is_symbolic():
    x = torch.ones(1, 1, 4, 4)
    with pytest.raises(RuntimeError, match=REFUSAL):
        torch.fx.symbolic_trace(lambda like: ops.adaptive_avg_pool2d(x, (like.shape[0], 2)))


@torch.library.custom_op("cupyops_tests::pool", mutates_args=())
def opaque_pool(x: torch.Tensor) -> torch.Tensor:
    return pool(x)


@opaque_pool.register_fake
def _(x):
    return torch.nn.functional.max_pool2d(x, 2)


@pytest.mark.parametrize("tracer", ["make_fx", "make_fx-pre_dispatch", "jit.trace"])
def test_a_users_custom_op_hides_the_operator_from_tracers(tracer):
    example, x = torch.randn(2, 1, 1, 4, 4)
    assert_close(TRACERS[tracer](lambda x: opaque_pool(x), example)(x), pool(x))


def test_counting_flops_changes_no_derivative():
    def function(*inputs):
        return on_tensors(DEFORM)(*inputs).abs()

    inputs = leaves(DEFORM)
    with FlopCounterMode(display=False):
        counted = penalty_gradients(function, inputs)
    assert_close(counted, penalty_gradients(function, inputs))


@pytest.mark.parametrize("policy", ["MUST_SAVE", "PREFER_RECOMPUTE"])
def test_selective_checkpointing(policy):
    def loss(x, *rest):
        return pool(on_tensors(DEFORM)(x.sin(), *rest)).cos().sum()

    def contexts():
        choice = checkpoint.CheckpointPolicy[policy]
        return checkpoint.create_selective_checkpoint_contexts(lambda *args, **kwargs: choice)

    inputs = leaves(DEFORM)
    selective = checkpoint.checkpoint(loss, *inputs, use_reentrant=False, context_fn=contexts)
    assert_close(*(torch.autograd.grad(total, inputs) for total in (selective, loss(*inputs))))
