"""What NumPy's functions do with Variables.

Most run as they are written: they call the method of their name, or fail to make an array.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from cupyops.autograd.variable import Variable


def numpy_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run one of NumPy's functions, among whose arguments is a Variable."""
    if not hasattr(function, "__wrapped__"):  # as for np.zeros(3, like=variable)
        return NotImplemented
    return _OVERRIDES.get(function, function.__wrapped__)(*args, **kwargs)


def _ravel(a: Variable, order: str = "C") -> Variable:
    return a.ravel(order)


def _of_values(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(a1: Any, a2: Any, *args: Any, **kwargs: Any) -> Any:
        arrays = (a.array if isinstance(a, Variable) else a for a in (a1, a2))
        return function(*arrays, *args, **kwargs)

    return call


_OVERRIDES: dict[object, Callable[..., Any]] = {
    np.ravel: _ravel,
    # These would catch the failure to make an array, and answer False.
    np.array_equal: _of_values(np.array_equal),
    np.array_equiv: _of_values(np.array_equiv),
}
