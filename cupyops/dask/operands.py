"""Checking the arguments that hold arrays, before anything is computed."""

import math
import uuid
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.base import tokenize

from cupyops.autograd import Variable
from cupyops.core.arrays import Array, check_array, type_name
from cupyops.functions.signatures import Plain

Operand: TypeAlias = Plain | Variable | da.Array


def check_input(function: str, input: object) -> Array:
    """Give a `sample` of the input, or raise unless it is a Dask array."""
    if not isinstance(input, da.Array):
        raise TypeError(
            f"{function}: expected input to be a Dask array, got {type_name(input)}; "
            f"use dask.array.from_array, or cupyops.{function}"
        )
    return sample(function, "input", input)


def sample(function: str, name: str, operand: object) -> Any:
    """Give what the plain operator's checks can take for an operand.

    For a Dask array, whose sizes must be known, that is an empty array like its chunks.
    """
    if not isinstance(operand, da.Array):
        return operand
    if any(map(math.isnan, operand.shape)):
        raise ValueError(
            f"{function}: expected {name} to have known chunk sizes, got shape {operand.shape}; "
            "call its compute_chunk_sizes()"
        )
    return check_array(function, f"each chunk of {name}", meta_from_array(operand))


def samples(function: str, **operands: object) -> dict[str, Any]:
    """Give the `sample` of each named operand."""
    return {name: sample(function, name, operand) for name, operand in operands.items()}


def constant(operand: Any) -> Any:
    """Give the plain array of an operand that has passed its checks. A Dask array or None stays."""
    array = operand.array if isinstance(operand, Variable) else operand
    return np.asarray(array) if isinstance(array, np.ndarray | np.generic) else array


def token_of(operand: Array | da.Array | None) -> str:
    """Name an operand's values. Hashing a CuPy array would read it to the host, so that is new."""
    if isinstance(operand, np.ndarray):
        # Dask hashes the memory as it lies, which a square array shares with its transpose.
        return str(tokenize(np.ascontiguousarray(operand)))
    if operand is None or isinstance(operand, da.Array):
        return str(tokenize(operand))
    return uuid.uuid4().hex
