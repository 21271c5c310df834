from cupyops.core.activations import Activation
from cupyops.core.arrays import Array

def finish_rows(
    bias: Array | None, residual: Array | None, activation: Activation, y: Array
) -> None: ...
