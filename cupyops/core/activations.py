"""The activations that kernels apply, alone or as a convolution's last step."""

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
    # No convolution ends with one of the rest.
    HARDSIGMOID = 9
    SOFTPLUS = 10
    ELU = 11
    GELU_TANH = 12
    EXP = 13
    CLAMP = 14  # to within the parameter of zero
    # What GELU and GELU_TANH multiply their input by. The kernels have only their derivatives.
    NORMAL_CDF = 15
    CUBIC_SIGMOID = 16


class Activation(NamedTuple):
    """A function, and its one number if it has one, such as a slope."""

    kind: Kind = Kind.IDENTITY
    parameter: float = 0.0


IDENTITY = Activation()


class Classes(NamedTuple):
    """The axis of a softmax, counted from the front, and whether to give its logarithm."""

    axis: int
    logarithm: bool
