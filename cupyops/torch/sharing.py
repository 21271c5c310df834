"""Sharing memory and streams between PyTorch and NumPy or CuPy."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import ModuleType
from typing import NamedTuple

import numpy as np
import torch
from torch.utils import dlpack

from cupyops.core.arrays import Array
from cupyops.torch.readability import resolved


class _StreamHandle(NamedTuple):
    """A stream in the form that CuPy takes. Older PyTorch streams do not offer it themselves."""

    pointer: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.pointer


def check_same_device(function: str, tensors: Mapping[str, torch.Tensor]) -> None:
    """Raise a TypeError unless the named tensors are on one device."""
    first_name, first = next(iter(tensors.items()))
    for name, tensor in tensors.items():
        if tensor.device != first.device:
            raise TypeError(
                f"{function}: expected {name} to be on the same device as {first_name}, "
                f"{first.device}, got {tensor.device}"
            )


def on_stream(function: str, tensor: torch.Tensor) -> AbstractContextManager[None]:
    """Send CuPy's work to the tensor's device, and to PyTorch's current stream there."""
    return _on_cuda_stream(function, tensor.get_device()) if tensor.is_cuda else nullcontext()


def to_array(tensor: torch.Tensor) -> Array:
    """View a readable tensor as an array. Call it inside `on_stream`."""
    # `Tensor.numpy` would forbid resizing the caller's tensor ever after.
    return (_cupy() if tensor.is_cuda else np).from_dlpack(resolved(tensor))


def to_tensor(array: Array) -> torch.Tensor:
    """View an array as a tensor. Call it inside `on_stream`."""
    return torch.from_numpy(array) if isinstance(array, np.ndarray) else dlpack.from_dlpack(array)


@contextmanager
def _on_cuda_stream(function: str, index: int) -> Iterator[None]:
    cuda = _cupy().cuda
    stream = _StreamHandle(torch.cuda.current_stream(index).cuda_stream)
    with torch.cuda.device(index):
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                f"{function}: cupyops.torch cannot be captured in a CUDA graph, since CuPy's pool "
                "would hand the graph's memory out again; call it outside torch.cuda.graph"
            )
        with cuda.Device(index), cuda.Stream.from_external(stream):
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
