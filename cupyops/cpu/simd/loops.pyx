"""The tables of vector loops, from the module of the instruction set in use."""

import importlib

from cupyops.cpu.simd import isa

from cpython.pycapsule cimport PyCapsule_GetPointer
from numpy cimport NPY_DOUBLE, PyArray_TYPE, import_array, ndarray

import_array()


cdef const void* table_named(str name) except NULL:
    module = importlib.import_module(f"cupyops.cpu.simd.{isa.active()}")
    return PyCapsule_GetPointer(getattr(module, name), "cupyops.loops")


floats = <const Loops[float]*>table_named("Loops<float>")
doubles = <const Loops[double]*>table_named("Loops<double>")


def lanes_of(ndarray array):
    """Count the elements that one vector holds, in the array's working dtype."""
    return doubles.lanes if PyArray_TYPE(array) == NPY_DOUBLE else floats.lanes
