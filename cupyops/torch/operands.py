"""Tensors dressed as arrays, so that the public functions of `cupyops` can check and route them."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import torch

from cupyops.core.dtypes import TRAITS, DType
from cupyops.core.foreign import Foreign
from cupyops.core.geometry import Shape
from cupyops.torch.calls import Caller

TORCH_DTYPES: dict[DType, torch.dtype] = {
    row.dtype: getattr(torch, row.dtype.name) for row in TRAITS.values()
}
# NumPy has no bfloat16, so that is computed in float32.
NUMPY_DTYPES = {ours: theirs for theirs, ours in TORCH_DTYPES.items()} | {
    torch.bfloat16: np.dtype(np.float32)
}


class Operand(Foreign):
    """A tensor, whose primitives are applied in the name of `caller`."""

    __slots__ = ("caller", "dtype", "ndim", "shape", "tensor")

    def __init__(self, tensor: torch.Tensor, caller: Caller) -> None:
        self.tensor, self.caller = tensor, caller
        self.shape, self.dtype = tuple(tensor.shape), NUMPY_DTYPES[tensor.dtype]
        self.ndim = len(self.shape)

    @property
    def strides(self) -> Shape:
        """The step along each axis, in bytes."""
        return tuple([step * self.dtype.itemsize for step in self.tensor.stride()])

    @property
    def flags(self) -> SimpleNamespace:
        """Whether it is ``c_contiguous``."""
        return SimpleNamespace(c_contiguous=self.tensor.is_contiguous())

    def reshape(self, shape: Shape) -> Self:
        """Give the same elements in another shape."""
        return self._holding(self.tensor.reshape(shape))

    def astype(self, dtype: DType, copy: bool) -> Self:
        """Convert to a dtype."""
        if dtype == self.dtype and not copy:
            return self
        return self._holding(self.tensor.to(TORCH_DTYPES[dtype], copy=copy))

    def apply(self, primitive: Any, operands: Sequence[Self | None]) -> tuple[Self | None, ...]:
        """Call a primitive's operator."""
        tensors = [None if x is None else x.computable() for x in operands]
        results = self.caller.apply(primitive, *tensors)
        return tuple([None if y is None else self._holding(y) for y in results])

    def numbered(self, parts: Sequence[Self], columns: int, dtype: DType) -> Self:
        """Join matrices, with each one's position before each of its rows."""
        rows = [
            torch.constant_pad_nd(part.tensor.to(TORCH_DTYPES[dtype]), (1, 0), position)
            for position, part in enumerate(parts)
        ]
        if not rows:
            return self._holding(self.tensor.new_empty(0, 1 + columns, dtype=TORCH_DTYPES[dtype]))
        return self._holding(torch.cat(rows))

    def why_read_only(self) -> str | None:
        """Say what the tensor is, if that keeps it from being updated in place."""
        if self.tensor.stride() == (0,) and self.shape[0] > 1:
            return "an expanded one"
        if self.tensor.is_inference() and not torch.is_inference_mode_enabled():
            return "an inference tensor, outside inference mode"
        return None

    def blend(self, share: float, rows: Self, index: int, factor: float) -> None:
        """In place, keep a share of each value, and add a multiple of ``rows[index].sum(0)``."""
        values = self.tensor.double() * share + rows.tensor.detach()[index].sum(0) * factor
        try:
            self.tensor.copy_(values)
        except RuntimeError as error:
            raise RuntimeError(
                f"{self.caller.function}: cupyops.torch cannot update the running statistics: "
                f"{error}"
            ) from error

    def computable(self) -> torch.Tensor:
        """Give the tensor in `dtype`."""
        return self.tensor.float() if self.tensor.dtype == torch.bfloat16 else self.tensor

    def _holding(self, tensor: torch.Tensor) -> Self:
        return type(self)(tensor, self.caller)
