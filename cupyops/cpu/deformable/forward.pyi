from cupyops.core.geometry import Window
from cupyops.cpu.deformable import Array

def convolve(
    x: Array,
    offset: Array,
    mask: Array | None,
    w: Array,
    bias: Array | None,
    window: Window,
    axes: frozenset[int],
) -> Array: ...
