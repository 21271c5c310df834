"""Interpolation to another size."""

from __future__ import annotations

import math

from cupyops.autograd import call
from cupyops.core import resizing
from cupyops.core.arguments import (
    Size,
    cached,
    check_result_size,
    choice,
    flag,
    per_axis,
    real,
    sizes,
)
from cupyops.core.dtypes import check_floats
from cupyops.core.geometry import MAX_SIZE, Average, Shape, adaptive_window
from cupyops.core.resizing import Resizing, Rule, Scaling
from cupyops.core.symbolic import exceeds
from cupyops.core.window_arguments import AXES, spatial_shape
from cupyops.functions.operands import checked_arrays
from cupyops.functions.operators import operator
from cupyops.functions.pooling.primitives import AvgPool
from cupyops.functions.resizing.primitives import Pick, check_numbers, primitive_for
from cupyops.functions.signatures import Plain, Scale, V

_NEAREST = ("nearest", "nearest-exact")
_RULES = {
    "linear": Rule.LINEAR,
    "bilinear": Rule.LINEAR,
    "trilinear": Rule.LINEAR,
    "cubic": Rule.CUBIC,
    "bicubic": Rule.CUBIC,
    "lanczos": Rule.LANCZOS,
}
_MODES = (*_NEAREST, *_RULES, "area")
_RANKS = {"bilinear": 2, "bicubic": 2, "trilinear": 3}


@operator(Pick.operands)
def interpolate(
    input: V | Plain,
    size: Size | None = None,
    scale_factor: Scale | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> V:
    """Resize signals, images or volumes.

    Parameters
    ----------
    input : array or Variable, shape (N, C, L), (N, C, H, W) or (N, C, D, H, W)
        Floating-point. The nearest modes also take integers, bool and complex numbers.
    size : int or sequence of int, optional
        The result's spatial shape.
    scale_factor : float or sequence of float, optional
        In place of `size`: an axis of size ``n`` becomes ``floor(n * scale_factor)``.
    mode : str
        "nearest", "nearest-exact", "linear", "cubic", "lanczos" or "area", in any rank. Or
        "bilinear" or "bicubic" for images, and "trilinear" for volumes.
    align_corners : bool, optional
        For the linear and cubic modes: whether the centres of the corner pixels coincide, and not
        their outer edges. None means False.
    recompute_scale_factor : bool, optional
        Whether positions follow the ratio of the sizes, and not `scale_factor` itself.
    antialias : bool
        Whether to widen the filter where an axis shrinks, as Pillow does. "lanczos" requires it.

    Returns
    -------
    array or Variable, shape (N, C, *size)

    Examples
    --------
    >>> x = np.array([[[0.0, 4.0]]])
    >>> cupyops.interpolate(x, scale_factor=2)
    array([[[0., 0., 4., 4.]]])
    >>> cupyops.interpolate(x, 4, mode="linear")
    array([[[0., 1., 3., 4.]]])
    """
    (x,) = checked_arrays("interpolate", Pick.operands, input)
    options = size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    described = describe_interpolation("interpolate", x.shape, *options)
    if mode in _NEAREST:
        check_numbers("interpolate", x)
    else:
        check_floats("interpolate", input=x)
    primitive = AvgPool(described) if isinstance(described, Average) else primitive_for(described)
    y: V = call(primitive, input)
    return y


@cached(trusted=2)
def describe_interpolation(
    function: str,
    shape: Shape,
    size: object,
    scale_factor: object,
    mode: object,
    align_corners: object,
    recompute_scale_factor: object,
    antialias: object,
) -> Resizing | Average:
    """Give the map of each spatial axis, or the windows that "area" averages."""
    rank = len(shape) - 2
    if rank not in AXES:
        raise ValueError(
            f"{function}: expected input of shape (N, C, L), (N, C, H, W) or (N, C, D, H, W), "
            f"got shape {shape}"
        )
    input = spatial_shape(function, shape, rank)
    name = choice(function, "mode", mode, _MODES)
    corners = align_corners is not None and flag(function, "align_corners", align_corners)
    smooth = flag(function, "antialias", antialias)
    _check_mode(function, name, shape, None if align_corners is None else corners, smooth)
    output, scales = _output_and_scales(function, input, size, scale_factor, recompute_scale_factor)
    check_result_size(function, shape[:2] + output)
    if name == "area":
        if output != input:
            return Average(adaptive_window(input, output))
        return Resizing(rank, tuple(map(resizing.copied, input)))
    rule, aligned = _RULES.get(name, Rule.NEAREST), corners or name == "nearest-exact"
    per_axis = zip(input, output, scales, strict=True)
    axes = [Scaling(rule, *axis, aligned, smooth).settled() for axis in per_axis]
    return Resizing(rank, tuple(axes))


def _check_mode(
    function: str, mode: str, shape: Shape, align_corners: bool | None, antialias: bool
) -> None:
    """Check that the input's rank and the flags suit the mode."""
    if mode in _RANKS and _RANKS[mode] != len(shape) - 2:
        batch = "for one item, pass input[None]; " if _RANKS[mode] == len(shape) - 1 else ""
        raise ValueError(
            f"{function}: expected input of shape (N, C, {AXES[_RANKS[mode]]}) for mode {mode!r}, "
            f"got shape {shape}; {batch}mode {_RULES[mode].name.lower()!r} serves every rank"
        )
    demands: list[tuple[str, bool | None, bool | None]] = []
    if mode == "lanczos":
        demands = [("align_corners", bool(align_corners), False), ("antialias", antialias, True)]
    elif mode not in _RULES:
        demands = [("align_corners", align_corners, None), ("antialias", antialias, False)]
    for name, given, expected in demands:
        if given is not expected:
            raise ValueError(
                f"{function}: expected {name} to be {expected} for mode {mode!r}, got {given}"
            )


def _output_and_scales(
    function: str, input: Shape, size: object, scale_factor: object, recompute: object
) -> tuple[Shape, list[float] | list[None]]:
    """Give the result's spatial shape, and each axis's scale unless it follows from the sizes."""
    rank = len(input)
    recompute = recompute is not None and flag(function, "recompute_scale_factor", recompute)
    if (size is None) == (scale_factor is None):
        raise ValueError(
            f"{function}: expected exactly one of size and scale_factor, "
            f"got {size!r} and {scale_factor!r}"
        )
    if size is not None:
        if recompute:
            raise ValueError(
                f"{function}: expected a scale_factor with recompute_scale_factor, "
                f"got size {size!r}"
            )
        return sizes(function, "size", size, rank), [None] * rank
    given = per_axis(function, "scale_factor", scale_factor, rank)
    scales = [real(function, "scale_factor", scale) for scale in given]
    output = tuple(map(_scaled, input, scales))
    if any(n < 1 for n in output) or exceeds(MAX_SIZE, *output):
        raise ValueError(
            f"{function}: expected scale_factor to give sizes from 1 to {MAX_SIZE} for spatial "
            f"shape {input}, got {scale_factor!r}"
        )
    return output, [None] * rank if recompute else scales


def _scaled(size: int, scale: float) -> int:
    """Round a scaled size down, or give 0 for a scale that no size could have."""
    if not 0 < scale <= MAX_SIZE + 1:
        return 0
    # A compiler reasons better in whole numbers, and an exported program cannot hold a `floor`.
    return size * int(scale) if scale.is_integer() else math.trunc(size * scale)
