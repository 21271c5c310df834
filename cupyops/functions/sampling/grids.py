"""Sampling an image at a grid of positions."""

from cupyops.autograd import call
from cupyops.core import arguments
from cupyops.core.geometry import Shape
from cupyops.core.roles import REAL_DATA, roles
from cupyops.core.sampling import CUBIC, LINEAR, NEAREST, Edge, Ruler, Sampling
from cupyops.functions.operators import operator
from cupyops.functions.sampling.checks import check_image_size, checked_operands
from cupyops.functions.sampling.primitives import WIDE_DATA, Sample
from cupyops.functions.signatures import Plain, V

_OPERANDS = roles(input=REAL_DATA, grid=WIDE_DATA)
_TAPS = {"nearest": NEAREST, "bilinear": LINEAR, "bicubic": CUBIC}
_EDGES = {
    "zeros": Edge.ZEROS,
    "border": Edge.BORDER,
    "reflection": Edge.MIRROR_AT_SIDES,
    "circular": Edge.WRAP,
}


@operator(_OPERANDS)
def grid_sample(
    input: V | Plain,
    grid: V | Plain,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    normalized: bool = True,
) -> V:
    """Sample images or volumes at the positions in a grid.

    A NaN position gives NaN, or 0 for integers. At a whole-number position, the grid's gradient is
    the derivative from the right, except where "border" clamps it to zero.

    Parameters
    ----------
    input : array or Variable, shape (N, C, H, W) or (N, C, D, H, W)
        Floating-point. With "nearest", also integers or bools.
    grid : array or Variable, shape (N, H_out, W_out, 2) or (N, D_out, H_out, W_out, 3)
        Positions as ``(x, y)`` or ``(x, y, z)``, the reverse of array order. It has the input's
        dtype, or float32 beside float16, or any float dtype beside integers.
    mode : {"bilinear", "nearest", "bicubic"}
        Each also serves volumes. In "nearest", halves go to the even pixel.
    padding_mode : {"zeros", "border", "reflection", "circular"}
        What lies beyond the image.
    align_corners : bool, optional
        Whether -1 and 1 are the centres of the outermost pixels, rather than their outer sides.
        "reflection" mirrors at the same places. None means False.
    normalized : bool
        If False, positions are in pixels, and 0 is the centre of the first.

    Returns
    -------
    array or Variable, shape (N, C, H_out, W_out) or (N, C, D_out, H_out, W_out)

    Examples
    --------
    >>> x = np.array([[[[0.0, 10.0, 20.0]]]])
    >>> grid = np.array([[[[0.5, 0], [2, 0], [2.5, 0]]]])
    >>> cupyops.grid_sample(x, grid, normalized=False)
    array([[[[ 5., 20., 10.]]]])
    """
    x, positions = checked_operands("grid_sample", _OPERANDS, input, grid)
    options = mode, padding_mode, align_corners, normalized
    how = _sampling(x.shape, positions.shape, positions.dtype.char == "d", *options)
    if x.dtype.kind != "f" and how.taps != NEAREST:
        raise TypeError(
            f"grid_sample: expected input to be float16, float32 or float64 for mode {mode!r}, "
            f"got {x.dtype.name}; only 'nearest' takes other dtypes"
        )
    y: V = call(Sample(how), input, grid, None)
    return y


@arguments.cached(trusted=3)
def _sampling(
    input: Shape,
    grid: Shape,
    in_float64: bool,
    mode: object,
    padding_mode: object,
    align_corners: object,
    normalized: object,
) -> Sampling:
    function, size = "grid_sample", input[2:]
    _check_shapes(input, grid)
    check_image_size(function, "input", size, in_float64)
    taps = _TAPS[arguments.choice(function, "mode", mode, _TAPS)]
    edge = _EDGES[arguments.choice(function, "padding_mode", padding_mode, _EDGES)]
    aligned = align_corners is not None and arguments.flag(function, "align_corners", align_corners)
    if aligned and edge == Edge.MIRROR_AT_SIDES:
        edge = Edge.MIRROR_AT_CENTRES
    if arguments.flag(function, "normalized", normalized):
        rulers = [Ruler(n, (n - 1 if aligned else n) / 2, (n - 1) / 2) for n in reversed(size)]
    else:
        rulers = [Ruler(n, 1.0, 0.0) for n in reversed(size)]
    how = Sampling((tuple(rulers),), (0,) * len(size), taps, edge)
    arguments.check_result_size(function, how.result_shape(input, grid))
    return how


def _check_shapes(input: Shape, grid: Shape) -> None:
    rank = len(input) - 2
    if rank not in (2, 3):
        raise ValueError(
            "grid_sample: expected input of shape (N, C, H, W) or (N, C, D, H, W), "
            f"got shape {input}"
        )
    if len(grid) != len(input) or grid[0] != input[0] or grid[-1] != rank:
        output = ", ".join(("D_out", "H_out", "W_out")[-rank:])
        raise ValueError(
            f"grid_sample: expected grid of shape ({input[0]}, {output}, {rank}) for input of "
            f"shape {input}, got shape {grid}"
        )
