from cupyops.core.arrays import Array
from cupyops.core.geometry import Deformation

def grads(
    x: Array,
    offset: Array,
    mask: Array | None,
    w: Array,
    gy: Array,
    deformation: Deformation,
    *results: Array | None,
) -> None: ...
