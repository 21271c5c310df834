"""Lending PyTorch's memory and settings to a kernel."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch

from cupyops.core.arrays import Array
from cupyops.core.settings import Settings
from cupyops.cpu.runtime import buffers
from cupyops.torch import cuda
from cupyops.torch.calls import Tensors
from cupyops.torch.operands import NUMPY_DTYPES

_AS_IT_IS = nullcontext()


def check_same_device(function: str, tensors: Mapping[str, torch.Tensor]) -> None:
    """Raise a TypeError unless the named tensors are on one device."""
    first_name, first = next(iter(tensors.items()))
    for name, tensor in tensors.items():
        if tensor.device != first.device:
            raise TypeError(
                f"{function}: expected {name} to be on the same device as {first_name}, "
                f"{first.device}, got {tensor.device}"
            )


def running(settings: Settings, tensor: torch.Tensor) -> AbstractContextManager[None]:
    """Apply a call's settings. On CUDA, also lend CuPy the device, the stream and the allocator."""
    if torch.are_deterministic_algorithms_enabled():
        settings = settings._replace(deterministic=True)
    if tensor.is_cuda:
        return cuda.lending(settings, tensor)
    return _AS_IT_IS if settings == Settings.current() else settings.applied()


def to_arrays(tensors: Tensors) -> list[Array]:
    """View tensors as arrays, inside `running`. None stays None."""
    return [None if x is None else _to_array(x) for x in tensors]


def _to_array(tensor: torch.Tensor) -> Array:
    if tensor.is_cuda:
        return cuda.to_array(tensor)
    dtype, address = NUMPY_DTYPES[tensor.dtype], tensor.data_ptr()
    if not address:  # It is empty, and NumPy takes no null pointer.
        return np.empty(tensor.shape, dtype)
    # `Tensor.numpy` would forbid resizing the tensor ever after.
    return buffers.borrowed(tensor, address, tensor.shape, tensor.stride(), dtype)
