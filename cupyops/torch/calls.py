"""A primitive's call, as it passes through PyTorch's dispatcher.

Each primitive is an operator in ``torch.ops.cupyops``. It takes the operands and then the
`Notation` of everything else.
"""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import torch

from cupyops.autograd.primitive import Primitive
from cupyops.core.settings import Settings
from cupyops.torch import notation

Tensors: TypeAlias = Sequence[Any]  # of which any may be None
Kind: TypeAlias = type[Primitive[Any]]
Outline: TypeAlias = tuple[torch.dtype, tuple[int, ...]] | None

_Function = TypeVar("_Function", bound=Callable[..., Any])
# mypy takes no class for hashable.
_remembered: Callable[[_Function], _Function] = cast(Any, functools.lru_cache(4096))


class Caller(NamedTuple):
    """The public function that errors should name, and the settings under which it was called.

    If any size was symbolic, `sketches` has the function's arguments for a `rehearsal`.
    """

    function: str
    settings: Settings
    sketches: Any = None

    def for_rules(self) -> "Caller":
        """Give the caller of primitives that a rule applies, and that the function never sees."""
        return Caller(self.function, self.settings)

    def apply(self, primitive: Primitive[Any], *operands: Any) -> tuple[Any, ...]:
        """Call a primitive's operator on tensors, and give all its results."""
        kind = type(primitive)
        fields = (self.function, primitive.options, primitive.check, self.settings, self.sketches)
        try:
            written = _write(kind, *fields, outlines(operands))
        except TypeError:  # A symbolic number makes no key.
            written = notation.write((*fields, outlines(operands)))
        results = operator_of(kind)(*operands, *written)
        return results if kind.result_count > 1 else (results,)


class Call(NamedTuple):
    """What an operator has been asked to do, and to which dtypes and shapes."""

    caller: Caller
    primitive: Primitive[Any]
    outlines: tuple[Outline, ...]

    def in_steps(self, operands: Tensors) -> Any:
        """Apply the primitive's substitutes, and round float16 only after the last."""
        steps = self.primitive.substitutes()
        values = widened(operands) if len(steps) > 1 else operands
        for step in steps:
            values = self.caller.apply(step, *values)[:1]
        return values[0].to(operands[0].dtype)


def unpack(kind: Kind, arguments: Sequence[Any]) -> tuple[Call, Tensors]:
    """Split an operator's arguments into its call and its operands."""
    *operands, text, sizes, scales = arguments
    if not (sizes or scales):
        return _read_once(kind, text, (), ()), operands
    numbers = tuple(sizes), tuple(scales or ())
    are_known = all(isinstance(number, int | float) for part in numbers for number in part)
    return (_read_once if are_known else _read)(kind, text, *numbers), operands


def packed(results: Tensors) -> Any:
    """Give results as an operator returns them: a single one by itself."""
    return tuple(results) if len(results) > 1 else results[0]


def outlines(operands: Tensors) -> tuple[Outline, ...]:
    """Give each operand's dtype and shape."""
    return tuple([None if x is None else (x.dtype, x.shape) for x in operands])


def widened(tensors: Tensors) -> Tensors:
    """Convert float16 to float32, for work of several steps that must be rounded only once."""
    return [x.float() if x is not None and x.dtype == torch.float16 else x for x in tensors]


def name_of(kind: Kind) -> str:
    """Name a primitive's operator."""
    return re.sub(r"(?<!^)(?=[A-Z])", "_", kind.__name__).lower()


@_remembered
def operator_of(kind: Kind) -> Any:
    """Find a primitive's operator."""
    return getattr(torch.ops.cupyops, name_of(kind)).default


@_remembered
def _write(kind: Kind, *fields: object) -> notation.Notation:
    """Remember the text by `kind` too, since options of different types may be equal tuples."""
    return notation.write(fields)


def _read(kind: Kind, text: str, sizes: Sequence[Any], scales: Sequence[Any]) -> Call:
    function, options, check, settings, sketches, operands = notation.read(text, sizes, scales)
    return Call(Caller(function, settings, sketches), kind(options).checked(check), operands)


_read_once = _remembered(_read)
