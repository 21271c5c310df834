from cupyops.cpu.convolution.correlation import Correlation
from cupyops.cpu.convolution.plans import ExactPlan
from cupyops.cpu.convolution.tiling import Tiling

class Plan(ExactPlan):
    def __init__(self, correlation: Correlation, tiles: Tiling, lanes: int) -> None: ...
