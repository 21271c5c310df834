"""Types that tell a type checker: arrays in, an array out; any Variable in, a Variable out."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray

from cupyops.autograd import Variable
from cupyops.core.arguments import Int, Padding, Real, Size

Plain: TypeAlias = NDArray[Any]  # CuPy has no type stubs, so its arrays pass as Any
Indices: TypeAlias = NDArray[np.int64]
OutputSize: TypeAlias = Size | Sequence[Int | None]
Scale: TypeAlias = Real | Sequence[Real] | Plain

# A parameter of type `V | Plain` binds V only if it is given a Variable. When none is, the result
# `V` takes its default. So one signature covers every mix of operands, with no overloads.
if TYPE_CHECKING:
    import typing_extensions

    V = typing_extensions.TypeVar("V", bound=Variable | Plain, default=Plain)
else:  # typing.TypeVar has no default before Python 3.13
    V = TypeVar("V")


class MaxPool(Protocol):
    """The type of `max_poolNd`, whose result depends on `return_indices`."""

    @overload
    def __call__(
        self,
        input: V | Plain,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: Literal[False] = False,
    ) -> V: ...
    @overload
    def __call__(
        self,
        input: V | Plain,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: Literal[True] = ...,
    ) -> tuple[V, Indices]: ...
    @overload
    def __call__(
        self,
        input: V | Plain,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> V | tuple[V, Indices]: ...


class AdaptiveMaxPool(Protocol):
    """The type of `adaptive_max_poolNd`, whose result depends on `return_indices`."""

    @overload
    def __call__(
        self, input: V | Plain, output_size: OutputSize, return_indices: Literal[False] = False
    ) -> V: ...
    @overload
    def __call__(
        self, input: V | Plain, output_size: OutputSize, return_indices: Literal[True]
    ) -> tuple[V, Indices]: ...
    @overload
    def __call__(
        self, input: V | Plain, output_size: OutputSize, return_indices: bool
    ) -> V | tuple[V, Indices]: ...


def typed_as_max_pool(function: Callable[..., object]) -> MaxPool:
    """Give a function the overloads of `MaxPool`, which the three ranks share."""
    return cast(MaxPool, function)


def typed_as_adaptive_max_pool(function: Callable[..., object]) -> AdaptiveMaxPool:
    """Give a function the overloads of `AdaptiveMaxPool`, which the three ranks share."""
    return cast(AdaptiveMaxPool, function)
