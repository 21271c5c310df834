"""Frozen options as text, since an operator of PyTorch's takes only plain arguments.

The text reads like Python: ``Lattice(size=(4, sizes[0]), aligned=False)``. Symbolic numbers stay
outside it, where a compiler can see them. Saved programs hold such text, so a field that is added
needs a default, and none may be renamed.
"""

import ast
import functools
import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import torch

from cupyops.core import activations, geometry, normalization, resizing, sampling, settings
from cupyops.functions.boxes import overlap, rows
from cupyops.functions.pooling import indices

_SOURCES = (
    activations,
    geometry,
    normalization,
    resizing,
    sampling,
    settings,
    overlap,
    rows,
    indices,
)
_NAMES: dict[str, Any] = {"frozenset": frozenset, "float": float, "torch": torch} | {
    name: kind
    for source in _SOURCES
    for name, kind in vars(source).items()
    if isinstance(kind, type) and issubclass(kind, tuple | IntEnum)
}


class Notation(NamedTuple):
    """A value's text, and the symbolic numbers that it refers to."""

    text: str
    sizes: Sequence[Any]
    scales: Sequence[Any] | None  # An exported program cannot hold an empty list of these.


def write(value: object) -> Notation:
    """Write down nested tuples of plain or symbolic values."""
    sizes: list[Any] = []
    scales: list[Any] = []

    def text(item: Any) -> str:
        if isinstance(item, torch.SymInt | torch.SymFloat):
            name, found = ("sizes", sizes) if isinstance(item, torch.SymInt) else ("scales", scales)
            found.append(item)
            return f"{name}[{len(found) - 1}]"
        if isinstance(item, torch.SymBool):
            return repr(bool(item))
        if isinstance(item, IntEnum):
            return f"{type(item).__name__}.{item.name}"
        if isinstance(item, frozenset):
            return f"frozenset({text(tuple(sorted(item)))})"
        if hasattr(item, "_fields"):
            fields = [f"{name}={text(part)}" for name, part in item._asdict().items()]
            usual = [f"{name}={text(part)}" for name, part in item._field_defaults.items()]
            return f"{type(item).__name__}({', '.join(f for f in fields if f not in usual)})"
        if isinstance(item, tuple):
            return f"({', '.join(map(text, item))}{',' * (len(item) == 1)})"
        if isinstance(item, float) and not math.isfinite(item):
            return f"float('{item}')"
        return repr(item)

    return Notation(text(value), sizes, scales or None)


def read(text: str, sizes: Sequence[Any], scales: Sequence[Any]) -> Any:
    """Undo `write`. A saved program is no code, so this builds options and runs nothing else."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Tuple(items):
                return tuple(map(value, items))
            case ast.Subscript(ast.Name("sizes" | "scales" as name), ast.Constant(int(index))):
                return (sizes if name == "sizes" else scales)[index]
            case ast.Attribute(ast.Name(owner), name):
                return vars(_NAMES[owner])[name]
            case ast.Call(ast.Name(kind), items, fields):
                named = {str(field.arg): value(field.value) for field in fields}
                built = _NAMES[kind](*map(value, items), **named)
                # Some options leave a choice open for as long as their sizes are symbolic.
                return built.settled() if hasattr(built, "settled") else built
        return ast.literal_eval(node)

    return value(_parsed(text))


@functools.lru_cache(1024)
def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body
