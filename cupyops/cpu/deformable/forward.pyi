from cupyops.cpu.deformable import Array
from cupyops.geometry import Window

def convolve(
    x: Array,
    offset: Array,
    mask: Array | None,
    w: Array,
    bias: Array | None,
    window: Window,
    axes: frozenset[int],
) -> Array: ...
