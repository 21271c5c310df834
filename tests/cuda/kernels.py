"""Every kernel that the library declares."""

import functools
import importlib
import pkgutil

import numpy as np

from tests.cuda.runtime import load_cupy


def launch_module():
    load_cupy()
    return importlib.import_module("cupyops.cuda.runtime.launch")


@functools.cache
def declared_kernels():
    kernel_type = launch_module().Kernel
    path = importlib.import_module("cupyops.cuda").__path__
    names = [module.name for module in pkgutil.walk_packages(path, "cupyops.cuda.")]
    values = [value for name in names for value in vars(importlib.import_module(name)).values()]
    return list(dict.fromkeys(value for value in values if isinstance(value, kernel_type)))


def describe(variant):
    return ",".join(
        f"{name}={value if isinstance(value, int) else np.dtype(value)}"
        for name, value in variant.items()
    )
