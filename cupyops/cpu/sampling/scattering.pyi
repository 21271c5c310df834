from cupyops.core.arrays import Array
from cupyops.core.sampling import Sampling

def input_grad(
    how: Sampling, positions: Array, weights: Array | None, gy: Array, gx: Array
) -> None: ...
