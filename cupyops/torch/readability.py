"""Telling which tensors the operators can take."""

from typing import Any, NoReturn

import torch

from cupyops.core.arrays import type_name
from cupyops.torch import tracers
from cupyops.torch.operands import NUMPY_DTYPES

_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__
_PLAIN_TYPES = torch.Tensor, torch.nn.Parameter
_PLAIN_KINDS: dict[tuple[int, torch.dtype], bool] = {}


def is_plain(tensor: Any) -> bool:
    """Tell, quickly, whether a value is None or a tensor that a kernel can read as it is."""
    if type(tensor) not in _PLAIN_TYPES:
        return tensor is None
    # These hold the device, the layout, and every flag or wrapper that the dispatcher acts on.
    kind = torch._C._dispatch_keys(tensor).raw_repr(), tensor.dtype
    if (verdict := _PLAIN_KINDS.get(kind)) is None:
        verdict = not _in_format(tensor) and _owns_memory(tensor) and not tensor.is_neg()
        _PLAIN_KINDS[kind] = verdict
    return verdict and not _in_storage(tensor)


def check_readable(function: str, name: str, tensor: torch.Tensor) -> None:
    """Raise a TypeError for a tensor that can never reach a kernel as a dense one."""
    if obstacle := _in_format(tensor):
        _refuse(function, name, obstacle)
    if _owns_memory(tensor):
        check_stored(function, name, tensor)


def check_stored(function: str, name: str, tensor: torch.Tensor) -> None:
    """Raise a TypeError unless a tensor's storage is all there."""
    if obstacle := _in_storage(tensor):
        _refuse(function, name, obstacle)


def numbers_in(function: str, name: str, tensor: torch.Tensor) -> Any:
    """Read a size or a scale, unless a tracer would take its present values for constants."""
    check_readable(function, name, tensor)
    while torch._C._functorch.is_gradtrackingtensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    if tracers.is_tracing() or not (_owns_memory(tensor) or tensor._is_zerotensor()):
        raise TypeError(
            f"{function}: expected {name} to have values that cupyops can read now, got a "
            f"{type_name(tensor)} that is traced, mapped or meta; pass Python numbers"
        )
    with torch._C._DisableFuncTorch():
        return tensor.detach().clone().tolist()


def _refuse(function: str, name: str, obstacle: str) -> NoReturn:
    raise TypeError(
        f"{function}: expected {name} to be a dense CPU or CUDA tensor that cupyops can read, "
        f"got {obstacle}"
    )


def _owns_memory(tensor: torch.Tensor) -> bool:
    """Tell a plain tensor from a wrapper or a placeholder, which the dispatcher sees to."""
    return (
        type(tensor).__torch_dispatch__ is _PLAIN_DISPATCH
        and torch._C._has_storage(tensor)
        and not (tensor.is_meta or tensor._is_zerotensor() or torch._is_functional_tensor(tensor))
    )


def _in_format(tensor: torch.Tensor) -> str | None:
    if isinstance(tensor, torch.nn.UninitializedParameter | torch.nn.UninitializedBuffer):
        return f"a {type_name(tensor)}, which has no values yet"
    if tensor.is_nested:
        return "a nested tensor"
    if not (tensor.is_cpu or tensor.is_cuda or tensor.is_meta) or tensor.layout != torch.strided:
        return f"{tensor.layout} on {tensor.device}"
    if tensor.dtype not in NUMPY_DTYPES:
        return f"a {'quantized ' if tensor.is_quantized else ''}tensor of dtype {tensor.dtype}"
    return None


def _in_storage(tensor: torch.Tensor) -> str | None:
    if not tensor.numel():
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
