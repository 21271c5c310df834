from cupyops.backends import Array
from cupyops.geometry import BoxGrid

def find_bad_box(boxes: Array, grid: BoxGrid, batch: int) -> int | None: ...
