"""Tracers record the operators or raise, and never take a result for a constant."""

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
    EVERY_CALL,
    Model,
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


def pool(x):
    return ops.max_pool2d(x, 2)


def make_fx_with(**options):
    return lambda f, x: make_fx(f, _allow_non_fake_inputs=True, **options)(x)


TRACERS = {
    "make_fx": make_fx_with(),
    "make_fx-fake": make_fx_with(tracing_mode="fake"),
    "make_fx-symbolic": make_fx_with(tracing_mode="symbolic"),
    "make_fx-pre_dispatch": make_fx_with(pre_dispatch=True),
    "export": lambda f, x: torch.export.export(Model(f), (x,)).module(),
    "aot_function": lambda f, x: aot_function(f, nop),
}
REFUSED = {
    "jit.trace": torch.jit.trace,
    "onnx": lambda f, x: torch.onnx.export(Model(f), (x,), io.BytesIO(), dynamo=False),
    "symbolic_trace": lambda f, x: torch.fx.symbolic_trace(f),
    "jit.script": lambda f, x: torch.jit.script(f),
}
REFUSAL = r"cupyops\.torch cannot be traced"


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_computes_and_differentiates_other_values(tracer):
    example, x = torch.randn(1, 1, 4, 4), torch.randn(1, 1, 4, 4, requires_grad=True)
    y = TRACERS[tracer](lambda x: pool(x), example)(x)
    expected = torch.nn.functional.max_pool2d(x, 2)
    assert_close(*[(z, torch.autograd.grad(z.square().sum(), x)) for z in (y, expected)])


@pytest.mark.parametrize("call", EVERY_CALL, ids=str)
def test_make_fx_records_every_operator_and_two_derivatives(call):
    def function(tensors):
        y, xs = result(call, tensors), [tensors[key] for key in call.inputs]
        if not xs:
            return y
        gxs = torch.autograd.grad(y.square().sum(), xs, create_graph=True)
        penalty = sum(gx.square().sum() for gx in gxs)
        return y, gxs, torch.autograd.grad(penalty, xs, materialize_grads=True)

    others = {key: x.flip(0) for key, x in operands(call).items()}
    assert_close(make_fx(function)(operands(call))(others), function(others))


@pytest.mark.parametrize("other", [torch.ones(1, 1, 2, 2), torch.ones(1, 1, 4, 4).double()])
def test_a_trace_refuses_tensors_that_it_was_not_made_for(other):
    traced = make_fx(lambda x: pool(x))(torch.ones(1, 1, 4, 4))
    with pytest.raises(ValueError, match=r"max_pool2d: expected input .* as when cupyops\.torch"):
        traced(other)


@pytest.mark.parametrize("tracer", REFUSED)
def test_an_older_tracer_raises_and_leaves_the_operator_usable(tracer):
    x = torch.randn(1, 1, 4, 4)
    with pytest.raises(RuntimeError, match=REFUSAL):
        REFUSED[tracer](pool, x)
    assert_close(pool(x), torch.nn.functional.max_pool2d(x, 2))


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_every_operator_refuses_torchscript_even_on_operands_that_are_not_traced(call):
    tensors = operands(call)
    with pytest.raises(RuntimeError, match=f"{call.name}: {REFUSAL}"):
        torch.jit.trace(lambda gain: gain * result(call, tensors), torch.ones(()))


@pytest.mark.parametrize("tracer", ["jit.trace", "onnx"])
def test_tracing_the_backward_pass_of_a_given_result_raises(tracer):
    x = torch.ones(1, 1, 4, 4, requires_grad=True)
    with pytest.raises(RuntimeError, match=f"max_pool2d: {REFUSAL}"):
        REFUSED[tracer](lambda y: torch.autograd.grad(y.square().sum(), x), pool(x))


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
    assert_close((TRACERS | REFUSED)[tracer](lambda x: opaque_pool(x), example)(x), pool(x))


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


SIZED = {
    "adaptive mean": lambda x: ops.adaptive_avg_pool2d(x, 3),
    "adaptive maximum": lambda x: ops.adaptive_max_pool2d(x, 3),
    "area": lambda x: ops.interpolate(x, (3, 5), mode="area"),
    "nearest": lambda x: ops.interpolate(x, (12, 15)),
    "antialias": lambda x: ops.interpolate(x, (12, 15), mode="bicubic", antialias=True),
    "doubled": lambda x: ops.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True),
    "ceil mode": lambda x: ops.avg_pool2d(x, 3, 2, ceil_mode=True),
    "same": lambda x: ops.max_pool2d(x, 3, 2, "same"),
}


@pytest.mark.parametrize("name", SIZED)
def test_a_symbolic_trace_assumes_nothing_of_the_examples_size(name):
    def function(x):
        y = SIZED[name](x)
        return y, torch.autograd.grad(y.square().sum(), x)

    example = torch.randn(2, 4, 12, 15, requires_grad=True)
    traced = make_fx(function, tracing_mode="symbolic")(example)
    for size in (12, 15), (14, 17), (5, 30):
        x = torch.randn(2, 4, *size, requires_grad=True)
        assert_close(traced(x), function(x))


@pytest.mark.parametrize(
    ("function", "size", "message"),
    [
        (lambda x: ops.conv2d(x, x.new_ones(1, 4, 3, 3)), (2, 5, 6, 7), "conv2d: expected input"),
        (lambda x: ops.group_norm(x, 2), (2, 5, 6, 7), "num_groups to divide"),
        (lambda x: ops.pad(x, (1, 1), "reflect"), (2, 4, 6, 1), "which need other kernels"),
    ],
)
def test_a_symbolic_trace_checks_its_arguments_again(function, size, message):
    traced = make_fx(function, tracing_mode="symbolic")(torch.ones(2, 4, 6, 7))
    with pytest.raises(ValueError, match=message):
        traced(torch.ones(size))


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_scale_that_is_a_tensor_is_never_taken_for_a_constant(tracer):
    x, scale = torch.ones(1, 1, 4), torch.tensor(2.0)
    with pytest.raises(TypeError, match=r"scale_factor .* cupyops .* pass Python numbers"):
        TRACERS[tracer](lambda x: ops.interpolate(x, scale_factor=scale), x)(x)
