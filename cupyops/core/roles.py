"""What each operand of an operator or a primitive is for."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

from cupyops.core.arrays import Array
from cupyops.core.dtypes import ANY_KIND, check_dtype, check_floats


class Role(NamedTuple):
    """The part that an array plays in a call.

    Its `gradient` is "computed" for data, and "ignored" for constants such as boxes and indices.
    It is "refused" where a user would expect one and we have none. `kinds` are NumPy's kinds of
    dtype; the operands that take only "f" must share theirs. An operand may be None if it is
    `optional`, and a list of arrays if it is `listed`. A `wide` one may be float32 beside
    float16. One is changed in place if the argument that `updated_if` names is true; it may have
    any float dtype.
    """

    gradient: Literal["computed", "ignored", "refused"]
    kinds: str = "f"
    optional: bool = False
    listed: bool = False
    wide: bool = False
    updated_if: str | None = None


Roles: TypeAlias = Mapping[str, Role]

DATA = Role("computed")
OPTIONAL_DATA = Role("computed", optional=True)
REAL_DATA = Role("computed", "fiub")
ANY_DATA = Role("computed", ANY_KIND)  # for operators that leave the dtype to NumPy
INDICES = Role("ignored", "iu")
BOXES = Role("ignored", "fiu")


def roles(**by_name: Role) -> Roles:
    """Name the operands, in order."""
    return by_name


def check_dtypes(function: str, operands: Roles, **arrays: Array) -> None:
    """Raise a TypeError unless the dtype of each named array suits its role."""
    check_floats(function, **{name: x for name, x in arrays.items() if operands[name].kinds == "f"})
    for name, array in arrays.items():
        if operands[name].kinds not in ("f", ANY_KIND):
            check_dtype(function, name, array, operands[name].kinds)
