from cupyops.core.arrays import Array
from cupyops.core.normalization import Normalization

def normalize(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    mean: Array | None,
    variance: Array | None,
    how: Normalization,
    y: Array,
    reported: Array | None,
) -> None: ...
def normalize_grads(
    x: Array,
    weight: Array | None,
    gy: Array,
    mean: Array | None,
    variance: Array | None,
    how: Normalization,
    gx: Array | None,
    gw: Array | None,
    gb: Array | None,
) -> None: ...
def cell_moments(
    x: Array,
    other: Array,
    how: Normalization,
    mean: Array,
    variance: Array,
    other_mean: Array,
    covariance: Array,
) -> None: ...
def combine_cells(
    x: Array,
    slope: Array,
    centre: Array | None,
    offset: Array | None,
    first: Array | None,
    first_factor: Array | None,
    second: Array | None,
    second_factor: Array | None,
    how: Normalization,
    y: Array,
) -> None: ...
