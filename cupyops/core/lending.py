"""How a library that lends its memory to the CUDA back end may lend its matrix product too."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeAlias

from cupyops.core.arrays import Array
from cupyops.core.dtypes import DType
from cupyops.core.geometry import Shape


class Matrices(NamedTuple):
    """A batch of matrices that starts `offset` bytes into an array, with `steps` in elements.

    A factor that serves every product of the batch is a batch of one.
    """

    dtype: DType
    offset: int
    shape: Shape
    steps: Shape


# It gets the arrays that hold A, B and C, their places in those, and whether to add AB to C or to
# overwrite C. It sums in at least C's precision, or returns False to leave the product to us.
Product: TypeAlias = Callable[[tuple[Array, ...], tuple[Matrices, ...], bool], bool]

LENT_PRODUCT: ContextVar[Product | None] = ContextVar("lent_product", default=None)


@contextmanager
def lending_product(product: Product) -> Iterator[None]:
    """Offer each of cuBLAS's products to `product` first."""
    token = LENT_PRODUCT.set(product)
    try:
        yield
    finally:
        LENT_PRODUCT.reset(token)
