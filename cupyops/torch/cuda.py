"""Lending PyTorch's streams, memory and matrix products to CuPy."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NamedTuple

import torch

from cupyops.core.arrays import Array
from cupyops.core.lending import Matrices, lending_product
from cupyops.core.settings import Settings
from cupyops.torch.operands import NUMPY_DTYPES, TORCH_DTYPES

# PyTorch's default stream. It calls that 0, which CuPy can be set to read as one for each thread.
_LEGACY_STREAM = 1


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
    """View a tensor as a CuPy array. Unlike DLPack, this asks nothing of the GPU or its streams."""
    dtype = NUMPY_DTYPES[tensor.dtype]
    strides = (
        None if tensor.is_contiguous() else tuple([n * dtype.itemsize for n in tensor.stride()])
    )
    return _cupy().ndarray(tuple(tensor.shape), dtype, _pointer(tensor), strides)


@contextmanager
def lending(settings: Settings, tensor: torch.Tensor) -> Iterator[None]:
    """Apply settings, and give CuPy a tensor's device, with PyTorch's stream and allocator."""
    cuda, index = _cupy().cuda, tensor.get_device()
    with torch.cuda.device(index), cuda.Device(index):
        capturing = torch.cuda.is_current_stream_capturing()
        if capturing:  # A graph cannot wait for a value.
            settings = settings._replace(check_values=False)
        with (
            settings.applied(),
            _stream(index, torch.cuda.current_stream(index).cuda_stream),
            cuda.using_allocator(functools.partial(_scratch, tensor.device)),
            lending_product(_multiply if capturing else _prepare_to_multiply),
        ):
            yield


@functools.cache  # Never evicted, so that no CuPy can destroy the stream along with its wrapper.
def _stream(index: int, pointer: int) -> Any:
    """Wrap a stream of the current device, whose `index` tells the default streams apart."""
    return _cupy().cuda.Stream.from_external(_StreamHandle(pointer or _LEGACY_STREAM))


def _scratch(device: torch.device, size: int) -> Any:
    """Allocate for CuPy. PyTorch reuses the memory in the stream's order, as it does its own."""
    return _pointer(torch.empty(size, dtype=torch.uint8, device=device))


def _pointer(tensor: torch.Tensor) -> Any:
    """Point to a tensor's first element, and keep its storage alive."""
    cuda, storage = _cupy().cuda, tensor.untyped_storage()
    memory = cuda.UnownedMemory(storage.data_ptr(), storage.nbytes(), storage, tensor.get_device())
    offset = tensor.storage_offset() * tensor.itemsize if tensor.numel() else 0
    return cuda.MemoryPointer(memory, offset)


def _prepare_to_multiply(*_: object) -> bool:
    """Leave a product to CuPy, but have PyTorch make this thread's handle, which no capture can."""
    torch.cuda.current_blas_handle()
    return False


def _multiply(bases: tuple[Array, ...], views: tuple[Matrices, ...], add: bool) -> bool:
    """Queue a product in a capture, where CuPy refuses cuBLAS. Autocast alters none of this."""
    a, b, c = map(_to_tensor, bases, views)
    # TF32 holds every float16 exactly, but not every float32. Its switch is shared by all threads.
    dtype = torch.float64 if a.dtype == torch.float32 and _may_round_float32() else c.dtype
    a, b = (x.to(dtype).expand(len(c), -1, -1) for x in (a, b))
    if dtype == c.dtype:
        c.baddbmm_(a, b, beta=int(add))
    elif add:
        c.add_(a.bmm(b))
    else:
        c.copy_(a.bmm(b))
    return True


def _to_tensor(base: Array, view: Matrices) -> torch.Tensor:
    """View part of an array, whose memory came from `_pointer`."""
    storage = base.data.mem._owner
    offset = (base.data.ptr + view.offset - storage.data_ptr()) // view.dtype.itemsize
    tensor = torch.empty(0, dtype=TORCH_DTYPES[view.dtype], device=storage.device)
    return tensor.set_(storage, offset, view.shape, view.steps)


def _may_round_float32() -> bool:
    matmul = torch.backends.cuda.matmul
    if hasattr(matmul, "fp32_precision"):  # Once this has been set, the older switch may raise.
        return matmul.fp32_precision not in ("none", "ieee")
    return bool(matmul.allow_tf32)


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
