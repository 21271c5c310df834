"""The declaration of each public operator, which adapters, tests and the benchmark read."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from cupyops.core.roles import Roles

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Operator(NamedTuple):
    """A public function, the name of its folder, and the role of each array that it takes."""

    function: Callable[..., Any]
    family: str
    operands: Roles


OPERATORS: dict[str, Operator] = {}


def operator(operands: Roles) -> Callable[[_Function], _Function]:
    """Declare a public function as an operator, and leave it as it is."""

    def declare(function: _Function) -> _Function:
        *_, family, _ = function.__module__.split(".")
        OPERATORS[function.__name__] = Operator(function, family, operands)
        return function

    return declare
