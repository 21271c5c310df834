"""Checking a call with symbolic sizes again, once a graph runs and they are known.

A trace leaves limits unchecked, and assumes the outcome of any other comparison. Kernels trust
their options, and ``make_fx`` and AOTInductor drop the guards on those assumptions.
"""

import functools
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import torch

from cupyops.core.dtypes import DType
from cupyops.core.foreign import Foreign
from cupyops.core.geometry import Shape
from cupyops.core.symbolic import is_symbolic
from cupyops.functions.operators import OPERATORS
from cupyops.torch import tracers
from cupyops.torch.calls import Call
from cupyops.torch.operands import NUMPY_DTYPES

# A public function's arguments by name, with (dtype, shape) for each tensor.
Sketches: TypeAlias = tuple[tuple[str, Any], ...]


def sketched(arguments: dict[str, Any]) -> Sketches | None:
    """Describe a call that will need a rehearsal, or give None if all its sizes are known."""
    if not tracers.is_tracing():
        return None
    sketches = tuple([(name, _sketch(value)) for name, value in arguments.items()])
    return sketches if _has_symbols(sketches) else None


def check(call: Call) -> None:
    """Raise unless the public function would make this call on the sizes that the graph has met."""
    function, _, sketches = call.caller
    if sketches and call.primitive.options not in _rehearse(function, sketches):
        shapes = [outline[1] for outline in call.outlines if outline]
        raise ValueError(
            f"{function}: expected sizes like those with which cupyops.torch was traced, got "
            f"shapes {shapes}, which need other kernels; trace it again with these"
        )


def _sketch(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_sketch, value))
    return (value.dtype, tuple(value.shape)) if isinstance(value, torch.Tensor) else value


def _has_symbols(value: Any) -> bool:
    return any(map(_has_symbols, value)) if isinstance(value, tuple) else is_symbolic(value)


@functools.lru_cache(4096)
def _rehearse(function: str, sketches: Sketches) -> list[Any]:
    """Run a public function with no values, and list the options of the primitives it may apply."""
    operator, _, roles = OPERATORS[function]
    options: list[Any] = []

    def blank(sketch: Any) -> Any:
        if sketch and isinstance(sketch[0], torch.dtype):
            return _Blank(sketch[1], NUMPY_DTYPES[sketch[0]], options)
        return None if sketch is None else list(map(blank, sketch))

    operator(**{name: blank(value) if name in roles else value for name, value in sketches})
    return options


class _Blank(Foreign):
    """An operand with only a shape and a dtype, which notes the primitives that it meets."""

    def __init__(self, shape: Shape, dtype: DType, options: list[Any]) -> None:
        self.shape, self.dtype, self.ndim, self.options = shape, dtype, len(shape), options

    def reshape(self, shape: Shape) -> Self:
        return type(self)(shape, self.dtype, self.options)

    def astype(self, dtype: DType, copy: bool) -> Self:
        return type(self)(self.shape, dtype, self.options)

    def apply(self, primitive: Any, operands: Sequence[Self | None]) -> tuple[Self | None, ...]:
        self.options += [step.options for step in (primitive, *primitive.substitutes())]
        return tuple(
            [y and type(self)(y[0], y[1], self.options) for y in primitive.results(*operands)]
        )

    def numbered(self, parts: Sequence[Self], columns: int, dtype: DType) -> Self:
        return type(self)((sum(part.shape[0] for part in parts), 1 + columns), dtype, self.options)

    def why_read_only(self) -> None:
        return None

    def blend(self, share: float, rows: Self, index: int, factor: float) -> None:
        return None
