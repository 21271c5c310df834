"""Turning an operator on arrays into one on tensors."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from cupyops.core.arrays import type_name
from cupyops.torch import bridge, sharing, tracers
from cupyops.torch.readability import check_readable, resolved

# Operators name their arguments alike, so a name says what an argument is.
_DATA = frozenset({"input", "offset", "weight", "bias", "mask"})
_CONSTANTS = frozenset({"indices", "boxes", "scores", "idxs"})
_IOU_BOXES = frozenset({"boxes1", "boxes2"})  # not constants in torchvision
_OPERANDS = _DATA | _CONSTANTS | _IOU_BOXES
_OPTIONAL = frozenset({"bias", "mask"})
_AUTOCAST_DTYPES = frozenset({torch.float16, torch.bfloat16, torch.float32})


def adapt(operator: Callable[..., Any]) -> Callable[..., Any]:
    """Make the tensor version of an operator, with the same name and arguments."""
    parameters = inspect.signature(operator).parameters
    signature = inspect.Signature([p.replace(annotation=p.empty) for p in parameters.values()])

    def adapted(*args: Any, **kwargs: Any) -> Any:
        try:
            arguments = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{operator.__name__}: {error}") from None
        return _call(operator, arguments)

    adapted.__name__ = adapted.__qualname__ = operator.__name__
    adapted.__module__ = "cupyops.torch"
    adapted.__doc__ = f"Do as `cupyops.{operator.__name__}` does, on PyTorch tensors."
    vars(adapted).update(
        __signature__=signature,
        __prepare_scriptable__=lambda: tracers.refuse(operator.__name__, "torch.jit.script"),
    )
    return tracers.uncompiled(adapted)


def _call(operator: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    function = operator.__name__
    tracers.check_untraced(function)
    tensors: dict[str, torch.Tensor] = {}
    lists: dict[str, list[str]] = {}
    options: dict[str, Any] = {}
    for name, value in arguments.items():
        if name not in _OPERANDS or (value is None and name in _OPTIONAL):
            options[name] = _plain(function, name, value)
        elif name == "boxes" and isinstance(value, list | tuple):
            lists[name] = [f"{name}[{index}]" for index in range(len(value))]
            for key, item in zip(lists[name], value, strict=True):
                tensors[key] = _check_tensor(function, key, item).detach()
        else:
            tensor = _check_tensor(function, name, value)
            if name in _IOU_BOXES and tensor.requires_grad and torch.is_grad_enabled():
                raise ValueError(
                    f"{function}: expected {name} to require no gradient, since the result has "
                    f"none, got a tensor that requires one; pass {name}.detach()"
                )
            tensors[name] = tensor.detach() if name in _CONSTANTS else tensor
    sharing.check_same_device(function, tensors)
    keys = list(tensors)

    def on_arrays(*operands: Any) -> Any:
        named = dict(zip(keys, operands, strict=True))
        listed = {name: [named.pop(key) for key in items] for name, items in lists.items()}
        return operator(**named, **listed, **options)

    on_arrays.__name__ = function
    y, *indices = bridge.run(on_arrays, _computable(function, tensors))
    if "input" in tensors:
        y = y.to(tensors["input"].dtype)
    return (y, *indices) if indices else y


def _computable(function: str, tensors: dict[str, torch.Tensor]) -> list[torch.Tensor]:
    """Convert bfloat16, and the mixed dtypes that autocast brings, to float32."""
    data = {name: tensor.dtype for name, tensor in tensors.items() if name in _DATA}
    dtypes = set(data.values())
    mixed = len(dtypes) > 1
    if mixed and not (
        dtypes <= _AUTOCAST_DTYPES and torch.is_autocast_enabled(tensors["input"].device.type)
    ):
        name = next(name for name in data if data[name] != data["input"])
        raise TypeError(
            f"{function}: expected {name} to have the dtype of input, {data['input']}, "
            f"got {data[name]}"
        )
    return [
        tensor.float() if tensor.dtype == torch.bfloat16 or (mixed and name in data) else tensor
        for name, tensor in tensors.items()
    ]


def _check_tensor(function: str, name: str, value: object) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        tracers.check_not_proxy(function, value)
        raise TypeError(f"{function}: expected {name} to be a torch.Tensor, got {type_name(value)}")
    check_readable(function, name, value)
    return value


def _plain(function: str, name: str, option: Any) -> Any:
    """Turn the tensors in a size or a scale into numbers."""
    if isinstance(option, list | tuple):
        return tuple([_plain(function, name, item) for item in option])
    if isinstance(option, torch.Tensor):
        check_readable(function, name, option)
        return resolved(option).tolist()
    tracers.check_not_proxy(function, option)
    return option
