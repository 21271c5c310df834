from cupyops.core.arrays import Array
from cupyops.core.geometry import Deformation

def convolve(
    x: Array,
    offset: Array,
    mask: Array | None,
    w: Array,
    bias: Array | None,
    deformation: Deformation,
    y: Array,
) -> None: ...
