"""The tables of vector loops, from the module of the instruction set in use."""

import importlib

from cupyops.core.dtypes import working_dtype
from cupyops.cpu.runtime import isa

from cpython.pycapsule cimport PyCapsule_GetPointer


cdef const void* table_named(str name) except NULL:
    module = importlib.import_module(f"cupyops.cpu.simd.{isa.active()}")
    return PyCapsule_GetPointer(getattr(module, name), "cupyops.loops")


floats = <const Loops[float]*>table_named("Loops<float>")
doubles = <const Loops[double]*>table_named("Loops<double>")


def lanes_of(array):
    """Count the elements that one vector holds, in the array's working dtype."""
    return floats.lanes * sizeof(float) // working_dtype(array.dtype).itemsize
