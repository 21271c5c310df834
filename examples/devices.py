"""The choice between the GPU and the CPU, for the examples that run on either."""

from types import ModuleType

import numpy as np


def array_module() -> ModuleType:
    """Give CuPy if it has a GPU, and otherwise NumPy."""
    try:
        import cupy

        return cupy if cupy.cuda.runtime.getDeviceCount() else np
    except Exception:  # without a driver, CuPy fails in several ways
        return np
