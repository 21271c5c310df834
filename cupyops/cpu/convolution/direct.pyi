from cupyops.core.arrays import Array
from cupyops.cpu.convolution.correlation import Correlation
from cupyops.cpu.convolution.tiling import Tiling

class Plan:
    def __init__(
        self, correlation: Correlation, tiles: Tiling, lanes: int, stencil: bool = False
    ) -> None: ...
    def correlate(self, x: Array, w: Array, bias: Array | None, y: Array) -> None: ...
    def weight_grad(self, x: Array, gy: Array, shape: tuple[int, ...]) -> Array: ...
