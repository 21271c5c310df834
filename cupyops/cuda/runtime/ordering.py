"""The Python side of ordering.cuh."""

from typing import Any, NamedTuple

import numpy as np

from cupyops.core.dtypes import TRAITS, DType


class Encoding(NamedTuple):
    """What an element's bits mean."""

    fraction_width: int
    is_signed: bool


def encoding_of(dtype: Any) -> Encoding:
    """Describe a dtype to a kernel."""
    traits = TRAITS[np.dtype(dtype).char]
    return Encoding(traits.fraction_width, traits.bits.kind == "i")


def bits_type(dtype: Any) -> DType:
    """Give the `Bits` of the kernels that compare a dtype."""
    return np.dtype(f"i{np.dtype(dtype).itemsize}")
