"""Reverse-mode differentiation to any order: variables, nodes and the backward pass."""

from cupyops.autograd import (
    arithmetic,
    backward,
    comparisons,
    indexing,
    matmul,
    reductions,
    routines,
    shapes,
)
from cupyops.autograd.backward import grad
from cupyops.autograd.node import FunctionNode, Gradients, call, call_all
from cupyops.autograd.variable import Operand, Variable, unwrap

__all__ = [
    "FunctionNode",
    "Gradients",
    "Operand",
    "Variable",
    "arithmetic",
    "backward",
    "call",
    "call_all",
    "comparisons",
    "grad",
    "indexing",
    "matmul",
    "reductions",
    "routines",
    "shapes",
    "unwrap",
]
