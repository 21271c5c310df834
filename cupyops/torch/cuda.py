"""Lending PyTorch's streams and memory to CuPy."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NamedTuple

import torch

from cupyops.core.arrays import Array
from cupyops.core.settings import Settings


class _StreamHandle(NamedTuple):
    """A stream in the form that CuPy takes. Older PyTorch streams do not offer it themselves."""

    pointer: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.pointer


def is_capturing(tensor: torch.Tensor) -> bool:
    """Tell whether work on a tensor's device goes into a CUDA graph."""
    if not tensor.is_cuda:
        return False
    with torch.cuda.device(tensor.get_device()):
        return torch.cuda.is_current_stream_capturing()


def to_array(tensor: torch.Tensor) -> Array:
    """View a tensor as a CuPy array, inside `lending`."""
    return _cupy().from_dlpack(tensor.detach())


@contextmanager
def lending(settings: Settings, tensor: torch.Tensor) -> Iterator[None]:
    """Apply settings, and give CuPy a tensor's device, with PyTorch's stream and allocator."""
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
