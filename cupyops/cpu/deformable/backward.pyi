from cupyops.core.geometry import Window
from cupyops.cpu.deformable import Array

def grads(
    gy: Array,
    x: Array,
    offset: Array,
    mask: Array | None,
    w: Array,
    window: Window,
    axes: frozenset[int],
    wanted: tuple[bool, bool, bool, bool],
) -> tuple[Array | None, Array | None, Array | None, Array | None]: ...
