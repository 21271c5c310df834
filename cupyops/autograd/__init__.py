"""Reverse-mode differentiation to any order: variables, nodes and the backward pass."""

from cupyops.autograd import (
    arithmetic,
    backward,
    choosing,
    comparisons,
    dispatch,
    indexing,
    matmul,
    reductions,
    routines,
    shapes,
    statistics,
)
from cupyops.autograd.backward import grad
from cupyops.autograd.node import FunctionNode, Gradients, call, call_all
from cupyops.autograd.variable import Operand, Variable, get_array_module, unwrap

__all__ = [
    "FunctionNode",
    "Gradients",
    "Operand",
    "Variable",
    "arithmetic",
    "backward",
    "call",
    "call_all",
    "choosing",
    "comparisons",
    "dispatch",
    "get_array_module",
    "grad",
    "indexing",
    "matmul",
    "reductions",
    "routines",
    "shapes",
    "statistics",
    "unwrap",
]
