from collections.abc import Sequence

from cupyops.core.arrays import Array

def thinned(x: Array, kept: Sequence[Array], first_axis: int) -> Array: ...
