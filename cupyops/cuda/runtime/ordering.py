"""The Python side of ordering.cuh."""

from typing import Any

import numpy as np

from cupyops.cuda.runtime.launch import Variant


def element_types(dtype: Any) -> Variant:
    """Name an element's type, and the integer type as which it is compared."""
    dtype = np.dtype(dtype)
    return {"T": dtype, "Bits": np.dtype(f"i{dtype.itemsize}") if dtype.kind == "f" else dtype}
