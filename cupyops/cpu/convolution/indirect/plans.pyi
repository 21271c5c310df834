from cupyops.cpu.convolution.correlation import Correlation
from cupyops.cpu.convolution.plans import ExactPlan

class PanelPlan(ExactPlan):
    def __init__(self, correlation: Correlation, lanes: int, kept: bool = False) -> None: ...

class NarrowPlan(ExactPlan):
    def __init__(self, correlation: Correlation) -> None: ...
