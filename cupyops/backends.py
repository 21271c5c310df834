"""What a back end offers, and the choice of one from an array's type."""

from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from cupyops import cpu
from cupyops.core.arrays import Array
from cupyops.core.geometry import BoxGrid, Shape, Window


class Backend(Protocol):
    """Arrays and a geometry in, new C-ordered arrays out.

    Callers have checked types, shapes and devices, but not values: no value may make a kernel
    leave its arrays. Arrays come in any layout and byte order, and only a batch, channel or box
    axis may be empty. Floating-point
    operands share a dtype, except boxes, which are float32 or float64 and set the precision of
    their own geometry. A box for which `find_bad_box` would object, or whose image is -1, gives
    zeros and no gradient.
    """

    @property
    def xp(self) -> ModuleType:
        """NumPy or CuPy."""

    def empty(self, shape: Shape, dtype: Any, /) -> Array:
        """Allocate a C-ordered array, on the current device."""

    def on_device(self, array: Array) -> AbstractContextManager[object]:
        """Make the array's device current, for calls to `xp`. The kernels do so themselves."""

    def matmul(self, a: Array, b: Array) -> Array:
        """Multiply (B, M, K) by (B, K, N), giving (B, M, N)."""

    def find_bad_index(self, indices: Array, size: int) -> int | None:
        """Give the flat position of the first index (int32 or int64) outside ``[-1, size)``."""

    def conv(self, x: Array, w: Array, bias: Array | None, window: Window, groups: int) -> Array:
        """Correlate (N, C, *input) with (M, C / groups, *kernel), giving (N, M, *output)."""

    def conv_input_grad(
        self, gy: Array, w: Array, bias: Array | None, window: Window, groups: int
    ) -> Array:
        """Apply the transpose of `conv` in `x`, and add a bias of shape (C,)."""

    def conv_weight_grad(self, x: Array, gy: Array, window: Window, groups: int) -> Array:
        """Apply the transpose of `conv` in `w`."""

    def deform_conv(
        self,
        x: Array,
        offset: Array,
        mask: Array | None,
        w: Array,
        bias: Array | None,
        window: Window,
        axes: frozenset[int],
    ) -> Array:
        """Convolve deformably, with the samples differentiated once along each of `axes`.

        `axes` count from 0 to ``rank - 1``. Differentiating turns an axis's interpolation weights
        from ``(1 - t, t)`` into ``(-1, 1)``. Groups and offset groups follow from the shapes.
        """

    def deform_conv_grads(
        self,
        gy: Array,
        x: Array,
        offset: Array,
        mask: Array | None,
        w: Array,
        window: Window,
        axes: frozenset[int],
        wanted: tuple[bool, bool, bool, bool],
    ) -> tuple[Array | None, Array | None, Array | None, Array | None]:
        """Give the wanted gradients of ``sum(gy * deform_conv(...))`` in x, offset, mask and w.

        The offset's gradient along one of `axes` is zero. The mask's is wanted only with a mask.
        """

    def roi_pool(self, x: Array, boxes: Array, grid: BoxGrid) -> Array:
        """Take each bin's maximum, giving (K, C, *output). Boxes are (K, 1 + 2 * rank)."""

    def roi_pool_argmax(self, x: Array, boxes: Array, grid: BoxGrid) -> tuple[Array, Array]:
        """Also give the flat indices, as `max_pool_argmax` does."""

    def roi_average(self, x: Array, boxes: Array, grid: BoxGrid) -> Array:
        """Average each bin: `roi_align`, `ps_roi_align` or `ps_roi_pool`, as the grid says."""

    def roi_average_transpose(self, gy: Array, boxes: Array, grid: BoxGrid, batch: int) -> Array:
        """Apply the transpose of `roi_average`, giving `batch` images."""

    def find_bad_box(self, boxes: Array, grid: BoxGrid, batch: int) -> int | None:
        """Give the first row whose image is no whole number in ``[-1, batch)``, or not finite.

        A box is finite if ``end * scale - start * scale`` is, on each axis and in its own dtype.
        """

    def box_iou(self, boxes1: Array, boxes2: Array) -> Array:
        """Give the (K, L) IoU of (K, 2 * rank) and (L, 2 * rank) boxes of one dtype."""

    def nms(self, boxes: Array, classes: Array | None, threshold: float) -> Array:
        """Mark, as (K,) bool, the boxes that no earlier kept box of their class suppresses.

        Boxes come best first within each class, and each class (int64) is one unbroken run. The
        IoU, in the boxes' dtype, is compared with the threshold exactly.
        """


def backend_for(array: Array) -> Backend:
    """Return the back end that serves a NumPy or CuPy array."""
    if isinstance(array, np.ndarray):
        return cpu
    from cupyops import cuda

    return cuda
