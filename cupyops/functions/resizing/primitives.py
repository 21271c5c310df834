"""The kernels of resizing: a separable linear map and its transpose, with any leading axes."""

from collections.abc import Sequence
from typing import Any

from cupyops.autograd.primitive import Primitive, Pullback, Pushforward, Results, Shaped
from cupyops.core.arrays import Array, native_dtype
from cupyops.core.geometry import Shape
from cupyops.core.layouts import Order, formatted
from cupyops.core.resizing import Resizing, resized_shape, transpose_of
from cupyops.core.roles import ANY_DATA, DATA, roles


class _Resize(Primitive[Resizing]):
    per_image = (0,)

    def results(self, x: Shaped) -> Results:
        return [(resized_shape(x.shape, self.options), x.dtype)]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return formatted(shape, self.options.rank)

    def derivative(self, at: Pullback) -> Sequence[Any]:
        return at.apply(primitive_for(transpose_of(self.options)), at.upstream[0])

    def tangent(self, at: Pushforward) -> Sequence[Any]:
        return at.apply(type(self)(self.options._replace(fill=b"")), *at.tangents)

    def repeated(self, count: int, *shapes: Any) -> Primitive[Resizing] | None:
        return self if len(shapes[0]) > len(self.options.axes) else None


class Pick(_Resize):
    """A map that `selects`: each result has the bits of one element, or of the constant.

    Any axis of the input may be empty.
    """

    kernel = "pick"
    operands = roles(input=ANY_DATA)


class Resample(_Resize):
    """The weighted sum of each result's taps. A tap of weight zero lets nothing through.

    Any axis of the input may be empty.
    """

    kernel = "resample"
    operands = roles(input=DATA)


def primitive_for(resizing: Resizing) -> Pick | Resample:
    """Choose the primitive that applies a map."""
    return Pick(resizing) if resizing.selects else Resample(resizing)


def check_numbers(function: str, x: Array) -> None:
    """Raise a TypeError unless `Pick` can move the input's elements."""
    if x.dtype.kind not in "fiubc":
        raise TypeError(
            f"{function}: expected input to have a float, complex, integer or bool dtype, "
            f"got {native_dtype(x)}"
        )
