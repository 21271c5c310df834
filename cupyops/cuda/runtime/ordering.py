"""The Python side of ordering.cuh."""

from typing import Any

import numpy as np

from cupyops.core.dtypes import TRAITS
from cupyops.cuda.runtime.launch import Variant


def element_types(dtype: Any) -> Variant:
    """Name an element's type, the integer type as which it is compared, and its fraction's bits."""
    traits = TRAITS[np.dtype(dtype).char]
    return {"T": traits.dtype, "Bits": traits.bits, "FRACTION_WIDTH": traits.fraction_width}
