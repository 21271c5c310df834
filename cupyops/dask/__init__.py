"""Pooling and convolution of Dask arrays: lazy, forward only, and for any chunking."""

from importlib.util import find_spec

if find_spec("dask") is None:
    raise ModuleNotFoundError(
        "cupyops.dask needs Dask; install the extra with: pip install 'cupyops[dask]'", name="dask"
    )

from cupyops.dask.convolution import conv1d, conv2d, conv3d
from cupyops.dask.pooling import (
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)

__all__ = [
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "conv1d",
    "conv2d",
    "conv3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
]
