"""Running statistics, which are the only operands that an operator changes."""

import math

import numpy as np

from cupyops.autograd import reductions
from cupyops.autograd.shapes import quietly
from cupyops.core import arguments
from cupyops.core.arrays import Array, namespace, on_device
from cupyops.core.foreign import Foreign
from cupyops.core.normalization import Normalization

NAMES = ("running_mean", "running_var")


def running_pair(function: str, arrays: dict[str, Array]) -> list[Array]:
    """Give both running statistics, or neither."""
    pair = [arrays[name] for name in NAMES if name in arrays]
    if len(pair) == 1:
        raise ValueError(
            f"{function}: expected both running_mean and running_var, or neither, "
            f"got only {NAMES[NAMES[1] in arrays]}"
        )
    return pair


def checked_momentum(function: str, momentum: object) -> float:
    """Parse the share of the new statistics in the running ones."""
    value = arguments.real(function, "momentum", momentum)
    if math.isinf(value):
        raise ValueError(f"{function}: expected momentum to be finite, got {momentum!r}")
    return value


def check_writable(function: str, pair: list[Array]) -> None:
    """Raise unless each element of the running statistics can take a value of its own."""
    for name, array in zip(NAMES, pair, strict=False):
        if isinstance(array, Foreign):
            came = array.why_read_only()
        elif not getattr(array.flags, "writeable", True):  # CuPy has no read-only arrays.
            came = "a read-only array"
        elif array.strides == (0,) and array.size > 1:
            came = "a broadcast view"
        elif name != NAMES[0] and _overlap(*pair):
            came = f"one that shares memory with {NAMES[0]}"
        else:
            came = None
        if came:
            raise ValueError(
                f"{function}: expected {name} to be an array that can be updated in place, "
                f"got {came}"
            )


def _overlap(a: Array, b: Array) -> bool:
    # Bounds alone would refuse two columns of one table, and CuPy's exact test waits for the GPU.
    if not namespace(a).may_share_memory(a, b):
        return False
    return bool(np.isin(_addresses(a), _addresses(b)).any())


def _addresses(vector: Array) -> Array:
    """Give the address of each byte of each element."""
    start = vector.ctypes.data if isinstance(vector, np.ndarray) else vector.data.ptr
    return start + vector.strides[0] * np.arange(vector.size)[:, None] + np.arange(vector.itemsize)


@quietly
def update(pair: list[Array], statistics: Array, how: Normalization, momentum: float) -> None:
    """Move towards the samples' average mean and unbiased variance, and round only once."""
    samples, size = statistics.shape[1], how.cell_size
    factors = [momentum * unbiased / samples for unbiased in (1, size / (size - 1))]
    if isinstance(statistics, Foreign):
        for index, array in enumerate(pair):
            array.blend(1 - momentum, statistics, index, factors[index])
        return
    with on_device(statistics):
        totals = statistics[:, 0] if samples == 1 else reductions.total(statistics, 1, False)
        for array, total, factor in zip(pair, totals, factors, strict=True):
            array[...] = array.astype(total.dtype) * (1 - momentum) + total * factor
