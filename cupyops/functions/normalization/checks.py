"""The checks of the normalisations' arguments, which give their geometries."""

import math
from typing import Any

from cupyops.autograd import Variable, unwrap
from cupyops.core import arguments
from cupyops.core.arrays import Array, native_dtype
from cupyops.core.dtypes import check_floats, working_dtype
from cupyops.core.geometry import Shape
from cupyops.core.normalization import Normalization


def checked_operands(function: str, **operands: Any) -> dict[str, Array]:
    """Give the arrays of the input and of the other operands that are not None, by name."""
    given = {name: x for name, x in operands.items() if x is not None or name == "input"}
    arrays = dict(zip(given, unwrap(function, **given), strict=True))
    x = arrays["input"]
    check_floats(function, input=x)
    for name, array in arrays.items():
        if name.startswith("running"):
            check_floats(function, **{name: array})
            if isinstance(given[name], Variable) and given[name].requires_grad:
                raise ValueError(
                    f"{function}: expected {name} to require no gradient, since it is given none, "
                    f"got a Variable that requires one; pass {name}.array"
                )
        elif array.dtype is not x.dtype and native_dtype(array) != working_dtype(x.dtype):
            check_floats(function, input=x, **{name: array})
    return arrays


def check_shapes(function: str, arrays: dict[str, Array], how: Normalization) -> None:
    """Raise unless each operand but the input has the parameters' shape."""
    for name, array in arrays.items():
        if name != "input" and array.shape != how.parameters:
            raise ValueError(
                f"{function}: expected {name} to have shape {how.parameters} for input "
                f"{arrays['input'].shape}, got {array.shape}"
            )


@arguments.cached(trusted=4)
def by_channel(
    function: str, shape: Shape, switch: str, tracked: bool, measures: object, eps: object
) -> Normalization:
    """Give the geometry of batch or instance normalisation, whose flag is named `switch`."""
    frozen = not arguments.flag(function, switch, measures)
    how = _grouped(function, shape, eps)
    if frozen and not tracked:
        raise ValueError(
            f"{function}: expected running_mean and running_var, since {switch} is False, got None"
        )
    how = how._replace(pooled=frozen or function == "batch_norm", frozen=frozen)
    if not frozen and how.cell_size == 1:
        raise ValueError(
            f"{function}: expected input to have more than one value per channel"
            f"{'' if how.pooled else ' of an image'}, since {switch} is True, got shape {shape}"
        )
    return how._replace(reported=tracked and not frozen and 0 not in shape)


@arguments.cached(trusted=2)
def by_group(function: str, shape: Shape, num_groups: object, eps: object) -> Normalization:
    """Give the geometry of group normalisation."""
    groups = arguments.integer(function, "num_groups", num_groups)
    arguments.bounded(function, "num_groups", num_groups, [groups])
    how = _grouped(function, shape, eps)
    if shape[1] % groups:
        raise ValueError(
            f"{function}: expected num_groups to divide the {shape[1]} channels of input {shape}, "
            f"got {groups}"
        )
    return how._replace(groups=groups)


@arguments.cached(trusted=3)
def by_row(
    function: str, shape: Shape, interleaved: bool, normalized_shape: object, eps: object
) -> Normalization:
    """Give the geometry of layer normalisation. `interleaved` is channels-last, not C order."""
    given = normalized_shape
    items = list(given) if arguments.is_sequence(given) else [given]
    row = arguments.bounded(function, "normalized_shape", given, items) if items else ()
    if not row or shape[-len(row) :] != row:
        raise ValueError(
            f"{function}: expected normalized_shape to be the last one or more sizes of input "
            f"{shape}, got {given!r}"
        )
    rows = math.prod(shape[: -len(row)])
    # Only when it spans whole images is the second axis known to be the channels.
    rank = len(row) - 1 if len(shape) == len(row) + 1 else 0
    # The planes of such an input are evenly spaced only within an image.
    images, rows = shape[:2] if interleaved and len(shape) == len(row) + 2 else (1, rows)
    sizes = images, rows, math.prod(row)
    return Normalization(sizes, rows, False, True, row, rank, _eps(function, eps))


def _grouped(function: str, shape: Shape, eps: object) -> Normalization:
    """Give the geometry in which each channel of each image is a group."""
    if len(shape) < 2 or 0 in shape[2:]:
        raise ValueError(
            f"{function}: expected input to have shape (N, C, *spatial) with no empty spatial "
            f"axis, got {shape}"
        )
    sizes, rank = (shape[0], shape[1], math.prod(shape[2:])), len(shape) - 2
    return Normalization(sizes, shape[1], False, False, shape[1:2], rank, _eps(function, eps))


def _eps(function: str, eps: object) -> float:
    value = arguments.real(function, "eps", eps)
    if not 0 <= value < math.inf:
        raise ValueError(f"{function}: expected eps to be finite and not negative, got {eps!r}")
    return value
