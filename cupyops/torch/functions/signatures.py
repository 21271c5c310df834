"""The types of the functions on tensors. A size or a scale may itself be a tensor, or hold some."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, TypeAlias, cast, overload

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from cupyops.core.arguments import Int, Real
from cupyops.functions.signatures import Plain

# Each union has one Sequence, from which a checker infers a mixed list. torch.Size is a sequence.
Extent: TypeAlias = Int | Tensor
IntArray: TypeAlias = NDArray[np.integer[Any]]
Size: TypeAlias = Extent | IntArray | Sequence[Extent]
OutputSize: TypeAlias = Extent | IntArray | Sequence[Extent | None]
Padding: TypeAlias = Extent | IntArray | Sequence[Extent | Sequence[Extent]] | str
Scale: TypeAlias = Real | Plain | Tensor | Sequence[Real | Tensor]
Boxes: TypeAlias = Tensor | Sequence[Tensor]


class MaxPool(Protocol):
    """The type of `max_poolNd`, whose result depends on `return_indices`."""

    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: Literal[False] = False,
    ) -> Tensor: ...
    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: Literal[True] = ...,
    ) -> tuple[Tensor, Tensor]: ...
    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Tensor | tuple[Tensor, Tensor]: ...


class AdaptiveMaxPool(Protocol):
    """The type of `adaptive_max_poolNd`, whose result depends on `return_indices`."""

    @overload
    def __call__(
        self, input: Tensor, output_size: OutputSize, return_indices: Literal[False] = False
    ) -> Tensor: ...
    @overload
    def __call__(
        self, input: Tensor, output_size: OutputSize, return_indices: Literal[True]
    ) -> tuple[Tensor, Tensor]: ...
    @overload
    def __call__(
        self, input: Tensor, output_size: OutputSize, return_indices: bool
    ) -> Tensor | tuple[Tensor, Tensor]: ...


def typed_as_max_pool(function: Callable[..., object]) -> MaxPool:
    """Give a function the overloads of `MaxPool`, which the three ranks share."""
    return cast(MaxPool, function)


def typed_as_adaptive_max_pool(function: Callable[..., object]) -> AdaptiveMaxPool:
    """Give a function the overloads of `AdaptiveMaxPool`, which the three ranks share."""
    return cast(AdaptiveMaxPool, function)
