"""Keep loading the pickles of earlier releases.

A pickle names a function by the module that defined it, and users' models hold our functions as
attributes. So each module that once defined a public name still offers the public names.
"""

import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from typing import Any

_REMOVED = (
    "config",
    "cpu.threads",
    "functions.average_pooling",
    "functions.glue_activations",
    "functions.glue_arrays",
    "functions.max_pooling",
    "functions.overlap",
    "functions.roi",
    "functions.unpooling",
)
_NOW_PACKAGES = ("functions.convolution", "functions.deformable")


def _public(module: str, name: str) -> Any:
    package = vars(sys.modules["cupyops"])  # which has no `__all__` until it is fully imported
    if name not in package.get("__all__", ()):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return package[name]


for _path in _REMOVED:
    sys.modules[f"cupyops.{_path}"] = module_from_spec(ModuleSpec(f"cupyops.{_path}", None))
for _path in _REMOVED + _NOW_PACKAGES:
    vars(import_module(f"cupyops.{_path}"))["__getattr__"] = partial(_public, f"cupyops.{_path}")
