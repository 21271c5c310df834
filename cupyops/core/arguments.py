"""The arguments that are not arrays: sizes, padding, flags and numbers.

Each parser takes the name of the public function, for its error messages.
"""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias, TypeGuard, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from cupyops.core.geometry import MAX_ELEMENTS, MAX_SIZE, Pairs, Shape
from cupyops.core.symbolic import as_int, exceeds, is_symbolic

Int: TypeAlias = int | np.integer[Any]
Real: TypeAlias = float | np.floating[Any] | np.integer[Any]
Size: TypeAlias = Int | Sequence[Int] | NDArray[np.integer[Any]]
Padding: TypeAlias = Size | Sequence[Int | Sequence[Int]] | str

_Parser = TypeVar("_Parser", bound=Callable[..., Any])
_CACHE_SIZE = 1024
_EXACT = frozenset({int, str, type(None)})  # equal to no other type that a key may hold
_SCALARS = _EXACT | {bool, float}


def cached(trusted: int) -> Callable[[_Parser], _Parser]:
    """Remember a parser's results, since parsing costs more than a small kernel does.

    Its first `trusted` arguments are names, ranks and shapes. The others come from the user.
    """

    def decorate(parse: _Parser) -> _Parser:
        parse_scalars = functools.lru_cache(_CACHE_SIZE, typed=True)(parse)
        results: dict[object, Any] = {}

        @functools.wraps(parse)
        def parse_once(*arguments: Any) -> Any:
            given = arguments[trusted:]
            try:
                if _SCALARS.issuperset(map(type, given)):
                    return parse_scalars(*arguments)
                key = arguments[:trusted], _key(given)
                if (result := results.get(key)) is None:
                    if len(results) >= _CACHE_SIZE:
                        results.clear()
                    result = results[key] = parse(*arguments)
                return result
            except TypeError:
                pass  # Some values make no key, as symbolic sizes do. A bad one will raise again.
            return parse(*arguments)

        return cast(_Parser, parse_once)

    return decorate


def _key(values: Sequence[Any]) -> object:
    # Python holds 1, 1.0 and True equal, but only one of them is a valid size.
    key: list[object] = []
    for value in values:
        kind = type(value)
        if kind in _EXACT:
            key.append(value)
        elif kind is tuple or kind is list:
            key.append(_key(value))
        elif kind in _SCALARS or isinstance(value, np.number):
            key.append((kind, value))
        else:
            raise TypeError(kind)  # Rare, and perhaps mutable or unhashable: not worth remembering.
    return tuple(key)


def is_sequence(value: object) -> TypeGuard[Sequence[Any]]:
    """Tell whether an argument holds several values."""
    return isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim > 0)


def is_int(value: object) -> TypeGuard[Int]:
    """Tell whether a value is a Python, NumPy or symbolic integer. A bool is not."""
    if isinstance(value, (int, np.integer)):
        return not isinstance(value, (bool, np.timedelta64))
    return is_symbolic(value)


def flag(function: str, name: str, value: object) -> bool:
    """Parse a bool."""
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{function}: expected {name} to be a bool, got {value!r}")
    return bool(value)


def choice(function: str, name: str, value: object, choices: Collection[str]) -> str:
    """Parse one of several names."""
    if isinstance(value, str) and value in choices:
        return value
    *others, last = map(repr, choices)
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f"{function}: expected {name} to be {', '.join(others)} or {last}, got {value!r}")


def integer(function: str, name: str, value: object) -> int:
    """Parse an int."""
    if not is_int(value):
        raise TypeError(f"{function}: expected {name} to be an int, got {value!r}")
    return int(value)


def real(function: str, name: str, value: object) -> float:
    """Parse a real number, which may be infinite but not NaN."""
    if not (isinstance(value, (float, np.floating)) or is_int(value)):
        raise TypeError(f"{function}: expected {name} to be a real number, got {value!r}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf if value > 0 else -math.inf
    if math.isnan(number):
        raise ValueError(f"{function}: expected {name} to be a number, got {value!r}")
    return number


def per_axis(function: str, name: str, value: object, rank: int) -> Sequence[Any]:
    """Spread one value over `rank` axes, or check that there is one for each."""
    values = list(value) if is_sequence(value) else [value]
    if len(values) not in (1, rank):
        expected = "1 value" if rank == 1 else f"1 value or {rank} (one per spatial axis)"
        raise ValueError(f"{function}: expected {name} to have {expected}, got {value!r}")
    return values * (rank // len(values))


def bounded(
    function: str, name: str, argument: object, items: Sequence[Any], minimum: int = 1
) -> Shape:
    """Parse `items`, which are part of `argument`, as ints from `minimum` to `MAX_SIZE`."""
    if not all(map(is_int, items)):
        raise TypeError(
            f"{function}: expected {name} to be an int or a sequence of ints, got {argument!r}"
        )
    values = tuple(map(as_int, items))
    if any(value < minimum for value in values):
        raise ValueError(f"{function}: expected {name} to be at least {minimum}, got {argument!r}")
    if exceeds(MAX_SIZE, *values):
        raise ValueError(f"{function}: expected {name} to be at most {MAX_SIZE}, got {argument!r}")
    return values


def sizes(function: str, name: str, value: object, rank: int, minimum: int = 1) -> Shape:
    """Parse an int, or one for each spatial axis."""
    return bounded(function, name, value, per_axis(function, name, value, rank), minimum)


def padding_pairs(function: str, padding: object, rank: int, takes_same: bool = False) -> Pairs:
    """Parse any padding but "same", which depends on the input."""
    if isinstance(padding, str):
        if padding != "valid":
            raise ValueError(_unknown_padding(function, padding, takes_same))
        padding = 0
    if is_sequence(padding) and len(padding) == 2 * rank and all(map(is_int, padding)):
        raise ValueError(
            f"{function}: expected padding to have one value per spatial axis ({rank}), got "
            f"{padding!r}; nest (before, after) pairs, as in {((0, 1),) * rank}"
        )
    pairs = []
    for item in per_axis(function, "padding", padding, rank):
        sides = item if is_sequence(item) else (item, item)
        if len(sides) != 2:
            raise ValueError(
                f"{function}: expected padding to hold ints or (before, after) pairs, "
                f"got {padding!r}"
            )
        before, after = bounded(function, "padding", padding, sides, minimum=0)
        pairs.append((before, after))
    return tuple(pairs)


def _unknown_padding(function: str, padding: str, takes_same: bool) -> str:
    """Name the forms that padding may take, and the likely meaning of this one."""
    named = ", 'valid' or 'same'" if takes_same else " or 'valid'"
    message = (
        f"{function}: expected padding to be ints, (before, after) pairs{named}, got {padding!r}"
    )
    if padding == "same":
        return f"{message}; transposed convolution, unpooling and ceil_mode do not take it"
    if padding.lower() in ("same", "valid"):
        return message
    if function in ("conv1d", "conv2d", "conv3d"):
        return (
            f"{message}; padding says how much, and padding_mode what it holds, such as 'reflect'"
        )
    return f"{message}; to pad with other values, such as a reflection, call pad first"


def check_result_size(function: str, shape: Shape) -> None:
    """Refuse a result that no machine could hold, before any kernel counts its elements."""
    if math.prod([size for size in shape if isinstance(size, int) and size]) > MAX_ELEMENTS:
        raise ValueError(
            f"{function}: expected a result of at most {MAX_ELEMENTS} elements, "
            f"got arguments that give shape {shape}"
        )
