"""The functions of one element that kernels apply, alone or as a convolution's last step."""

from enum import IntEnum
from typing import NamedTuple


class Kind(IntEnum):
    """The functions, numbered as both back ends' headers number them."""

    IDENTITY = 0
    RELU = 1
    RELU6 = 2
    LEAKY_RELU = 3
    SILU = 4
    GELU = 5
    HARDSWISH = 6
    SIGMOID = 7
    TANH = 8


class Activation(NamedTuple):
    """A function, and its one number if it has one, such as a slope."""

    kind: Kind = Kind.IDENTITY
    parameter: float = 0.0


IDENTITY = Activation()
