from cupyops.core.arrays import Array
from cupyops.core.resizing import Axis

class Picker:
    def __init__(
        self,
        axes: tuple[Axis, ...],
        transposed: bool,
        results: tuple[tuple[int, int], ...],
        sources: tuple[tuple[int, int], ...],
        pixel: int,
        itemsize: int,
    ) -> None: ...
    def run(self, x: Array, y: Array, fill: bytes) -> None: ...

def picked_sources(axis: Axis, results: slice) -> Array: ...
