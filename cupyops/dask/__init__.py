"""The layers of a convolutional network on Dask arrays: lazy, forward only, and for any chunking.

Each has the name and arguments of its namesake in `cupyops`, so a network that takes the module as
an argument runs on either.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING

if find_spec("dask") is None:
    raise ModuleNotFoundError(
        "cupyops.dask needs Dask; install the extra with: pip install 'cupyops[dask]'", name="dask"
    )

from cupyops.core.settings import no_backprop_mode, using_config
from cupyops.dask.activations import (
    elu,
    exp,
    gelu,
    hardsigmoid,
    hardswish,
    leaky_relu,
    log,
    relu,
    relu6,
    sigmoid,
    silu,
    softplus,
    sqrt,
    tanh,
)
from cupyops.dask.convolution import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
)
from cupyops.dask.interpolation import interpolate
from cupyops.dask.joining import concatenate
from cupyops.dask.normalization import batch_norm, group_norm, instance_norm
from cupyops.dask.padding import pad
from cupyops.dask.pooling import (
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)
from cupyops.dask.probabilities import log_softmax, softmax
from cupyops.functions.convolution.packed import PackedWeight
from cupyops.functions.operators import OPERATORS as _OPERATORS

__all__ = [
    "PackedWeight",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "concatenate",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "elu",
    "exp",
    "gelu",
    "group_norm",
    "hardsigmoid",
    "hardswish",
    "instance_norm",
    "interpolate",
    "leaky_relu",
    "log",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "no_backprop_mode",
    "pad",
    "relu",
    "relu6",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "sqrt",
    "tanh",
    "using_config",
]

if not TYPE_CHECKING:  # A type checker would take any name for an attribute.

    def __getattr__(name: str) -> object:
        reason = f": cupyops.{name} has no form for Dask arrays" if name in _OPERATORS else ""
        raise AttributeError(f"module 'cupyops.dask' has no attribute {name!r}{reason}")
