"""Calls in which the activations and softmax take several blocks, and a line several threads."""

from tests.operators.calls import Call
from tests.operators.seeded import normal


def other_kernels():
    yield Call("silu", {"input": normal(2100)}).labelled("blocks")
    yield Call("softmax", {"input": normal(40, 70)}).labelled("teams")
