from cupyops.core.arrays import Array
from cupyops.core.sampling import Sampling

def sample(
    how: Sampling,
    across_channels: bool,
    x: Array,
    positions: Array,
    weights: Array | None,
    y: Array,
) -> None: ...
def query_grads(
    how: Sampling,
    across_channels: bool,
    x: Array,
    positions: Array,
    weights: Array | None,
    gy: Array,
    gpositions: Array | None,
    gweights: Array | None,
) -> None: ...
def sample_labels(how: Sampling, x: Array, positions: Array, y: Array) -> None: ...
