"""Lending PyTorch's memory and streams to NumPy or CuPy."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch

from cupyops.core.arrays import Array
from cupyops.core.settings import Settings
from cupyops.torch.calls import Caller, Tensors
from cupyops.torch.operands import NUMPY_DTYPES

_AS_IT_IS = nullcontext()


class _StreamHandle(NamedTuple):
    """A stream in the form that CuPy takes. Older PyTorch streams do not offer it themselves."""

    pointer: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.pointer


class _HostMemory:
    """A CPU tensor in the form that NumPy takes. `Tensor.numpy` would forbid resizing it."""

    __slots__ = ("__array_interface__", "owner")

    def __init__(self, tensor: torch.Tensor) -> None:
        dtype = NUMPY_DTYPES[tensor.dtype]
        strides = (
            None if tensor.is_contiguous() else tuple([n * dtype.itemsize for n in tensor.stride()])
        )
        self.owner = tensor
        self.__array_interface__ = {
            "data": (tensor.data_ptr(), False),
            "shape": tensor.shape,
            "strides": strides,
            "typestr": dtype.str,
            "version": 3,
        }


def check_same_device(function: str, tensors: Mapping[str, torch.Tensor]) -> None:
    """Raise a TypeError unless the named tensors are on one device."""
    first_name, first = next(iter(tensors.items()))
    for name, tensor in tensors.items():
        if tensor.device != first.device:
            raise TypeError(
                f"{function}: expected {name} to be on the same device as {first_name}, "
                f"{first.device}, got {tensor.device}"
            )


def running(caller: Caller, tensor: torch.Tensor) -> AbstractContextManager[None]:
    """Apply a call's settings. On CUDA, also lend CuPy the device, the stream and the allocator."""
    settings = caller.settings
    if torch.are_deterministic_algorithms_enabled():
        settings = settings._replace(deterministic=True)
    if tensor.is_cuda:
        return _on_gpu(caller.function, settings, tensor)
    return _AS_IT_IS if settings == Settings.current() else settings.applied()


def is_capturing(tensor: torch.Tensor) -> bool:
    """Tell whether work on a tensor's device goes into a CUDA graph."""
    if not tensor.is_cuda:
        return False
    with torch.cuda.device(tensor.get_device()):
        return torch.cuda.is_current_stream_capturing()


def to_arrays(tensors: Tensors) -> list[Array]:
    """View tensors as arrays, inside `running`. None stays None."""
    return [None if x is None else _to_array(x) for x in tensors]


def _to_array(tensor: torch.Tensor) -> Array:
    if tensor.is_cuda:
        return _cupy().from_dlpack(tensor.detach())
    if not tensor.numel():  # NumPy takes no null pointer.
        return np.empty(tensor.shape, NUMPY_DTYPES[tensor.dtype])
    return np.asarray(_HostMemory(tensor))


@contextmanager
def _on_gpu(function: str, settings: Settings, tensor: torch.Tensor) -> Iterator[None]:
    cuda, index = _cupy().cuda, tensor.get_device()
    stream = _StreamHandle(torch.cuda.current_stream(index).cuda_stream)
    if is_capturing(tensor):  # A graph cannot wait for a value.
        settings = settings._replace(check_values=False)
    with (
        settings.applied(),
        torch.cuda.device(index),
        cuda.Device(index),
        cuda.Stream.from_external(stream),
        cuda.using_allocator(functools.partial(_scratch, tensor.device, index)),
    ):
        yield


def _scratch(device: torch.device, index: int, size: int) -> Any:
    """Allocate for CuPy. PyTorch reuses the memory in the stream's order, as it does its own."""
    cuda, owner = _cupy().cuda, torch.empty(size, dtype=torch.uint8, device=device)
    return cuda.MemoryPointer(cuda.UnownedMemory(owner.data_ptr(), size, owner, index), 0)


def _cupy() -> ModuleType:
    try:
        import cupy
    except ImportError as error:
        raise ImportError(
            "cupyops.torch needs CuPy for CUDA tensors: install cupyops[cuda12] or "
            "cupyops[cuda13], whichever matches torch.version.cuda"
        ) from error
    module: ModuleType = cupy
    return module
