"""Sharing memory and streams between PyTorch and NumPy or CuPy."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import ModuleType
from typing import NamedTuple

import numpy as np
import torch
from torch.utils import dlpack

from cupyops.backends import Array


class _StreamHandle(NamedTuple):
    """A stream in the form that CuPy takes. Older PyTorch streams do not offer it themselves."""

    pointer: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.pointer


def check_shareable(function: str, tensors: Mapping[str, torch.Tensor]) -> None:
    """Raise a TypeError unless the named tensors are dense and on one CPU or CUDA device."""
    first_name, first = next(iter(tensors.items()))
    for name, tensor in tensors.items():
        if not (tensor.is_cpu or tensor.is_cuda) or tensor.layout != torch.strided:
            raise TypeError(
                f"{function}: expected {name} to be a dense CPU or CUDA tensor, "
                f"got {tensor.layout} on {tensor.device}"
            )
        if tensor.device != first.device:
            raise TypeError(
                f"{function}: expected {name} to be on the same device as {first_name}, "
                f"{first.device}, got {tensor.device}"
            )


def on_stream(tensor: torch.Tensor) -> AbstractContextManager[None]:
    """Send CuPy's work to the tensor's device, and to PyTorch's current stream there."""
    return _on_cuda_stream(tensor.get_device()) if tensor.is_cuda else nullcontext()


def to_array(tensor: torch.Tensor) -> Array:
    """View a tensor as an array. Call it inside `on_stream`."""
    # `Tensor.numpy` would forbid resizing the caller's tensor ever after.
    return (_cupy() if tensor.is_cuda else np).from_dlpack(tensor.detach().resolve_neg())


def to_tensor(array: Array) -> torch.Tensor:
    """View an array as a tensor. Call it inside `on_stream`."""
    return torch.from_numpy(array) if isinstance(array, np.ndarray) else dlpack.from_dlpack(array)


@contextmanager
def _on_cuda_stream(index: int) -> Iterator[None]:
    cuda = _cupy().cuda
    stream = _StreamHandle(torch.cuda.current_stream(index).cuda_stream)
    with torch.cuda.device(index), cuda.Device(index), cuda.Stream.from_external(stream):
        yield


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
