from cupyops.core.arrays import Array
from cupyops.core.geometry import BoxGrid

def find_bad_box(boxes: Array, grid: BoxGrid) -> int | None: ...

class BinTable:
    def __init__(self, boxes: Array, grid: BoxGrid) -> None: ...
