from collections.abc import Callable

from cupyops.core.arrays import Array

def combine(
    operation: Callable[..., Array], a: Array, b: Array, scale: float, y: Array
) -> None: ...
