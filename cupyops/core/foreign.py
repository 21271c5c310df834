"""Another library's tensors, on their way through a public function."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np


class Foreign:
    """A tensor that an adapter has dressed as an array, so that it meets the same checks.

    It may have no values, and its sizes may be symbolic. Beside what is declared here, it has
    ``ndim``, ``reshape`` and ``astype``.
    """

    __slots__ = ()
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def apply(self, primitive: Any, operands: Sequence[Self | None]) -> tuple[Self | None, ...]:
        """Have the library apply a primitive, and keep its own graph."""
        raise NotImplementedError

    def numbered(self, parts: Sequence[Self], columns: int, dtype: np.dtype[Any]) -> Self:
        """Join matrices of so many columns, with each one's position before each of its rows."""
        raise NotImplementedError

    def why_read_only(self) -> str | None:
        """Say what the tensor is, if that keeps it from being updated in place."""
        raise NotImplementedError

    def blend(self, share: float, rows: Self, index: int, factor: float) -> None:
        """In place, keep a share of each value, and add a multiple of ``rows[index].sum(0)``."""
        raise NotImplementedError
