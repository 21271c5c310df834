"""The operators in `torch.ops.cupyops`, and the text that carries their options."""

import functools

import pytest
import torch

from cupyops.torch import notation
from cupyops.torch.calls import operator_of
from cupyops.torch.library import KINDS
from tests.peers.adapted import EVERY_CALL, Recording, operands, result
from tests.primitives import KERNELS, uses_of

pytestmark = pytest.mark.cpu
OPERATORS = [*map(operator_of, KINDS), torch.ops.cupyops.kept_boxes.default]


@functools.cache
def uses():
    """List the operators' calls in the catalogue's, with and without two derivatives."""
    with Recording() as recording:
        for call in EVERY_CALL:
            tensors = operands(call)
            with torch.no_grad():
                result(call, tensors)
            ys, xs = [result(call, tensors)], [tensors[key] for key in call.inputs]
            for _ in range(2 * bool(xs)):
                loss = sum(y.sin().sum() for y in ys)
                ys = torch.autograd.grad(loss, xs, create_graph=True, materialize_grads=True)
    return recording.calls


@pytest.mark.parametrize("operator", OPERATORS, ids=str)
def test_opcheck(operator):
    calls = [arguments for used, arguments in uses() if used is operator]
    assert calls, "no function applies this primitive: list it in cupyops/torch/library.py"
    # The first and the last differ in their rank, their optional operands or their results.
    for arguments in calls[0], calls[-1]:
        schema = [argument.name for argument in operator._schema.arguments]
        constants = {"boxes", "boxes1", "boxes2", "scores", "mean", "variance"}
        torch.library.opcheck(
            operator,
            [
                x.detach().requires_grad_(x.is_floating_point() and name not in constants)
                if isinstance(x, torch.Tensor)
                else x
                for name, x in zip(schema, arguments, strict=True)
            ],
        )


@pytest.mark.parametrize("kernel", KERNELS)
def test_options_survive_as_text_with_their_types(kernel):
    for use in uses_of(kernel):
        assert repr(notation.read(*notation.write(use.options))) == repr(use.options)


def test_unusual_values_survive_as_text():
    values = (float("inf"), -float("inf"), -0.0, 5e-324, b"\0'\xff", (), (None,), torch.float16)
    assert repr(notation.read(*notation.write(values))) == repr(values)


@pytest.mark.parametrize("text", ["print(1)", "torch.zeros(1)", "(1).real", "Window._make(())"])
def test_text_builds_options_and_runs_nothing_else(text):
    with pytest.raises((KeyError, ValueError)):
        notation.read(text, (), ())
