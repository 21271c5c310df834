"""The CuPy that tests run on: the real one if a GPU works, and otherwise the stand-in."""

import ctypes
import functools
import os
import shutil
import sys

import pytest

from tests.cuda import standin


@functools.cache
def why_no_gpu():
    """Say why real CuPy cannot be used here, or give None if it can."""
    try:
        # Looking for the driver first spares most machines the import.
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except Exception as error:  # CuPy fails in many ways.
        return f"{type(error).__name__}: {error}"
    return None


def load_cupy():
    """Return the module that ``import cupy`` gives from now on."""
    if why_no_gpu() is None:
        return sys.modules["cupy"]
    require_host_runner()
    if (
        getattr(sys.modules.get("cupyops.cuda.runtime.launch"), "cupy", standin.cupy)
        is not standin.cupy
    ):
        raise RuntimeError("cupyops.cuda was imported before load_cupy() was called")
    sys.modules["cupy"] = standin.cupy
    return standin.cupy


def require_host_runner():
    if sys.platform != "linux" or not shutil.which("g++"):
        missing("running CUDA kernels with no GPU needs Linux and g++")


def missing(reason):
    """Skip for want of a tool, except in CI, which must prove everything."""
    if os.environ.get("CI", "").lower() in ("1", "true"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)
