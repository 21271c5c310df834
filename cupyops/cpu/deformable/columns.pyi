from cupyops.core.arrays import Array
from cupyops.core.geometry import Window

def pays(x: Array, offset: Array, w: Array, window: Window) -> bool: ...
