from cupyops.cpu.convolution import plans
from cupyops.cpu.convolution.correlation import Correlation

def allows(correlation: Correlation) -> bool: ...

class Plan(plans.Plan):
    def __init__(
        self, correlation: Correlation, lanes: int, fallback: plans.Plan, kept: bool = False
    ) -> None: ...
