"""Telling whether a tensor's memory holds its values.

DLPack exports whatever a tensor points at, so one that keeps its values elsewhere reads as garbage.
"""

import torch
from torch._subclasses import FakeTensor

from cupyops.core.arrays import type_name

_DTYPES = frozenset(
    {torch.bool, torch.float16, torch.bfloat16, torch.float32, torch.float64}
    | {torch.int8, torch.int16, torch.int32, torch.int64}
    | {torch.uint8, torch.uint16, torch.uint32, torch.uint64}
)


def check_readable(function: str, name: str, tensor: torch.Tensor) -> None:
    """Raise a TypeError unless `resolved` can give the tensor's values."""
    if obstacle := _in_subclass(tensor) or _in_format(tensor) or _in_storage(tensor):
        raise TypeError(
            f"{function}: expected {name} to be a dense CPU or CUDA tensor that cupyops can read, "
            f"got {obstacle}"
        )


def resolved(tensor: torch.Tensor) -> torch.Tensor:
    """Detach a readable tensor, and write out the zeros or signs that it holds only as a flag."""
    # The second derivative of `abs`, for one, is a "zero tensor", which has no memory.
    flagged = tensor._is_zerotensor() or tensor.is_neg()
    plain = tensor.detach().clone() if flagged else tensor.detach()
    if type(plain) is not torch.Tensor:  # a mode such as FakeTensorMode may have replaced it
        check_readable("cupyops.torch", "an operand under the current dispatch mode", plain)
    return plain


def _in_subclass(tensor: torch.Tensor) -> str | None:
    if type(tensor) is torch.Tensor:
        return None
    if isinstance(tensor, FakeTensor):
        return "a fake tensor, which has no values"
    if isinstance(tensor, torch.nn.UninitializedParameter | torch.nn.UninitializedBuffer):
        return f"a {type_name(tensor)}, which has no values yet"
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"a {type_name(tensor)}, a subclass whose __torch_dispatch__ decides its values"
    return None


def _in_format(tensor: torch.Tensor) -> str | None:
    if not (tensor.is_cpu or tensor.is_cuda) or tensor.layout != torch.strided:
        return f"{tensor.layout} on {tensor.device}"
    if tensor.is_nested:
        return "a nested tensor"
    if tensor.dtype not in _DTYPES:
        return f"a {'quantized ' if tensor.is_quantized else ''}tensor of dtype {tensor.dtype}"
    return None


def _in_storage(tensor: torch.Tensor) -> str | None:
    if not torch._C._has_storage(tensor):
        return "a tensor with no storage, as vmap, batched gradients and torch.func make"
    if torch._is_functional_tensor(tensor):
        return "a functional tensor, which has no storage of its own"
    if tensor._is_zerotensor() or not tensor.numel():
        return None
    start = tensor.storage_offset() * tensor.itemsize
    needed, held = start + _extent(tensor), tensor.untyped_storage().nbytes()
    if held < needed:
        return f"a tensor that needs {needed} bytes, whose storage was resized to {held}"
    if tensor.data_ptr() == start:
        return "a tensor whose storage has no memory"
    return None


def _extent(tensor: torch.Tensor) -> int:
    """Count the bytes from the start of a tensor's first element to the end of its last."""
    if tensor.is_contiguous():
        return tensor.nbytes
    last = sum([(n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True)])
    return (last + 1) * tensor.itemsize
