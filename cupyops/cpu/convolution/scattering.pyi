from cupyops.cpu.convolution import plans
from cupyops.cpu.convolution.correlation import Correlation

def suits(forward: Correlation) -> bool: ...

class Plan(plans.Plan):
    def __init__(self, forward: Correlation) -> None: ...
