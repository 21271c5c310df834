"""The Python side of epilogue.cuh, and the launch that finishes what cuBLAS has summed."""

from typing import NamedTuple

import numpy as np

from cupyops.core.activations import IDENTITY, Activation, Kind
from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS, working_dtype
from cupyops.cuda.runtime.boundary import load, stage
from cupyops.cuda.runtime.indexing import divisor
from cupyops.cuda.runtime.launch import Kernel, blocks_for, variants
from cupyops.cuda.runtime.planes import HEADERS, Planes, loaded, stored

# These follow planes.cuh.
EPILOGUE_HEADERS = ("runtime/activations.cuh", "runtime/epilogue.cuh")

_FINISH = Kernel("finish", (*HEADERS, *EPILOGUE_HEADERS, "runtime/epilogue.cu"), variants(T=FLOATS))


class Ending(NamedTuple):
    """The part of an epilogue that is passed by value."""

    residual_planes: Planes
    kind: np.int32
    parameter: float


class Epilogue(NamedTuple):
    """The three parameters with which a kernel stores ``activation(sum + bias + residual)``."""

    bias: Array | None
    residual: Array | None
    ending: Ending

    @classmethod
    def of(
        cls, bias: Array | None, residual: Array | None = None, activation: Activation = IDENTITY
    ) -> "Epilogue":
        """Load a bias of shape (C,) and a residual of the result's shape, (N, C, ...)."""
        array, planes = loaded(residual)
        ending = Ending(planes, np.int32(activation.kind), activation.parameter)
        return cls(load(bias), array, ending)

    @property
    def is_empty(self) -> bool:
        """Whether it leaves the sums as they are."""
        return self.bias is None and self.residual is None and self.ending.kind == Kind.IDENTITY


def stage_sums(result: Array) -> Array:
    """Give room for the sums of (N, C, ...), with its axes as stored: itself, unless float16."""
    return stage(stored(result).array, working_dtype(result.dtype))


def finish(sums: Array, epilogue: Epilogue, result: Array) -> None:
    """Make a result of the sums that `stage_sums` gave room for, in at most one launch."""
    if sums.dtype == result.dtype and epilogue.is_empty:
        return
    array, planes = stored(result)
    inputs = (sums, *epilogue, planes, divisor(result.shape[1]), result.size)
    _FINISH(inputs, (array,), grid=blocks_for(result.size), T=result.dtype)
