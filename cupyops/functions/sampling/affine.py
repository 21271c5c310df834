"""Grids of positions from affine maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cupyops.autograd import call
from cupyops.autograd.primitive import Primitive, Pullback, Results, Shaped
from cupyops.core import arguments
from cupyops.core.arguments import Int
from cupyops.core.geometry import Shape
from cupyops.core.roles import DATA, roles
from cupyops.core.sampling import Lattice
from cupyops.core.symbolic import as_int
from cupyops.functions.operands import checked_arrays
from cupyops.functions.operators import operator
from cupyops.functions.signatures import Plain, V

_NAME = "affine_grid"


class AffineGrid(Primitive[Lattice]):
    """``theta @ (x, y[, z], 1)`` at each point of the lattice, computed in float64."""

    kernel = "affine_grid"
    operands = roles(theta=DATA)
    is_linear = True
    per_image = (0,)

    def results(self, theta: Shaped) -> Results:
        size = self.options.size
        return [((theta.shape[0], *size, len(size)), theta.dtype)]

    def derivative(self, at: Pullback) -> Sequence[Any]:
        return at.apply(AffineGridTranspose(self.options), at.upstream[0])


class AffineGridTranspose(Primitive[Lattice]):
    """The transpose of `AffineGrid`: a grid's sums against each coordinate and 1, in float64."""

    kernel = "affine_grid_transpose"
    operands = roles(grid=DATA)
    is_linear = True
    per_image = (0,)

    def results(self, grid: Shaped) -> Results:
        rank = len(self.options.size)
        return [((grid.shape[0], rank, rank + 1), grid.dtype)]

    def derivative(self, at: Pullback) -> Sequence[Any]:
        return at.apply(AffineGrid(self.options), at.upstream[0])


@operator(AffineGrid.operands)
def affine_grid(
    theta: V | Plain,
    size: Sequence[Int] | NDArray[np.integer[Any]],
    align_corners: bool | None = None,
) -> V:
    """Make the grid with which `grid_sample` applies affine maps to images or volumes.

    Each output pixel gets the position ``theta @ (x, y[, z], 1)``, where its own coordinates run
    from -1 to 1. So `theta` maps from the output to the input.

    Parameters
    ----------
    theta : array or Variable, shape (N, 2, 3) or (N, 3, 4)
        Floating-point. Prefer float32 even for float16 images: float16 positions are coarse.
    size : sequence or NumPy array of ints
        The output image's shape, ``(N, C, H, W)`` or ``(N, C, D, H, W)``. C plays no part.
    align_corners : bool, optional
        Whether -1 and 1 are the centres of the outermost pixels, rather than their outer sides.
        Give `grid_sample` the same. None means False. A lone pixel is at 0 either way.

    Returns
    -------
    array or Variable, shape (N, H, W, 2) or (N, D, H, W, 3)

    Examples
    --------
    >>> halving = np.array([[[0.5, 0, 0], [0, 0.5, 0]]])
    >>> cupyops.affine_grid(halving, (1, 1, 1, 3), align_corners=True)
    array([[[[-0.5,  0. ],
             [ 0. ,  0. ],
             [ 0.5,  0. ]]]])
    """
    (matrices,) = checked_arrays(_NAME, AffineGrid.operands, theta)
    # As a tuple, a torch.Size or an array can be remembered too.
    shape = tuple(size) if arguments.is_sequence(size) else size
    grid: V = call(AffineGrid(_lattice(matrices.shape, shape, align_corners)), theta)
    return grid


@arguments.cached(trusted=1)
def _lattice(theta: Shape, size: object, align_corners: object) -> Lattice:
    if theta[1:] not in ((2, 3), (3, 4)):
        raise ValueError(
            f"{_NAME}: expected theta of shape (N, 2, 3) or (N, 3, 4), got shape {theta}"
        )
    if not (arguments.is_sequence(size) and all(map(arguments.is_int, size))):
        raise TypeError(f"{_NAME}: expected size to be a sequence of ints, got {size!r}")
    (batch, rank, _), shape = theta, tuple(map(as_int, size))
    if len(shape) != rank + 2 or shape[0] != batch or shape[1] < 0:
        raise ValueError(
            f"{_NAME}: expected size to be ({batch}, C, {'D, ' * (rank == 3)}H, W) for theta of "
            f"shape {theta}, got {shape}"
        )
    spatial = arguments.bounded(_NAME, "each spatial axis of size", shape, shape[2:])
    arguments.check_result_size(_NAME, (batch, *spatial, rank))
    aligned = align_corners is not None and arguments.flag(_NAME, "align_corners", align_corners)
    return Lattice(spatial, aligned)
