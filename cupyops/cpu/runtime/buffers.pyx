"""Memory for results and scratch, from the cache of freed buffers in `buffers.hpp`.

The cache is NumPy's allocator only while one of our own large arrays is made, and never in place of
an allocator that the user has chosen. The arrays are ordinary ones, which own their data.
"""

import os
from contextlib import suppress

cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_INCREF

cnp.import_array()

cdef extern from "runtime/buffers.hpp" namespace "cupyops::buffers":
    const bint kEnabled
    const size_t kSmallest
    void configure_cache "cupyops::buffers::configure"(size_t, double, bint)
    size_t count_idle_bytes()
    void prepare_for_forks()

cdef extern from *:
    """
    namespace buffers = cupyops::buffers;
    static PyDataMem_Handler caching_handler = {
        "cupyops",
        1,
        {nullptr, buffers::allocate, buffers::allocate_zeros, buffers::reallocate,
         buffers::deallocate},
    };
    """
    char caching_handler
    PyObject* PyDataMem_DefaultHandler
    object PyDataMem_GetHandler()
    object PyDataMem_SetHandler(object)
    object PyArray_NewFromDescr(
        PyTypeObject*, cnp.dtype, int, const npy_intp*, const npy_intp*, void*, int, PyObject*
    )

cdef enum:
    MAX_AXES = 64
    WRITEABLE = cnp.NPY_ARRAY_WRITEABLE

cdef object handler = PyCapsule_New(&caching_handler, "mem_handler", NULL)


def empty(shape, dtype, order=None, /):
    """Allocate a dense array of numbers whose axes lie in `order`."""
    return _empty(tuple(shape), dtype, order)


def borrowed(owner, size_t address, shape, steps, cnp.dtype dtype, /):
    """View another library's memory, with `steps` in elements, and keep its `owner` alive."""
    cdef npy_intp sizes[MAX_AXES]
    cdef npy_intp strides[MAX_AXES]
    cdef int axis, ndim = _count_axes(shape)
    for axis in range(ndim):
        sizes[axis], strides[axis] = shape[axis], <npy_intp>steps[axis] * dtype.itemsize
    Py_INCREF(dtype)  # NumPy steals it
    cdef ndarray array = PyArray_NewFromDescr(
        <PyTypeObject*>ndarray, dtype, ndim, sizes, strides, <void*>address, WRITEABLE, NULL
    )
    cnp.set_array_base(array, owner)
    return array


cdef int _count_axes(shape) except -1:
    if len(shape) > MAX_AXES:
        raise ValueError(f"expected an array of at most {MAX_AXES} axes, got {len(shape)}")
    return len(shape)


cdef ndarray _empty(tuple shape, dtype, tuple order):
    cdef npy_intp sizes[MAX_AXES]
    cdef int axes[MAX_AXES]
    cdef int axis, ndim = _count_axes(shape)
    for axis in range(ndim):
        sizes[axis] = shape[axis]
        axes[axis] = axis if order is None else order[axis]
    return new_array(ndim, sizes, (<cnp.dtype>cnp.dtype(dtype)).type_num, axes)


cdef ndarray new_array(int ndim, const npy_intp* shape, int dtype, const int* order):
    """Allocate a dense array. `order` lists its axes from the outermost, or is null for C order."""
    cdef cnp.dtype element = cnp.PyArray_DescrFromType(dtype)
    cdef npy_intp strides[MAX_AXES]
    cdef size_t size = element.itemsize  # NumPy refuses a shape that makes this wrap
    cdef int position, axis
    for position in reversed(range(ndim)):
        axis = position if order == NULL else order[position]
        strides[axis] = size
        size *= shape[axis]
    cdef const npy_intp* given = &strides[0] if order != NULL and size else <npy_intp*>NULL
    if size < kSmallest or not kEnabled or not _allocator_is_default():
        return _new_array(ndim, shape, element, given)
    usual = PyDataMem_SetHandler(handler)
    try:
        return _new_array(ndim, shape, element, given)
    finally:
        PyDataMem_SetHandler(usual)


cdef bint _allocator_is_default() except -1:
    return PyDataMem_GetHandler() is <object>PyDataMem_DefaultHandler


cdef ndarray _new_array(int ndim, const npy_intp* shape, element, const npy_intp* strides):
    Py_INCREF(element)  # NumPy steals it
    return PyArray_NewFromDescr(
        <PyTypeObject*>ndarray, element, ndim, shape, strides, NULL, 0, NULL
    )


def _memory_size():
    """Give the size of the machine's memory, or of the container's if that is less."""
    size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError), open(f"/sys/fs/cgroup/{name}") as file:
            size = min(size, int(file.read()))
    return size


def configure(most_idle_bytes=min(1 << 30, _memory_size() // 8), sweep_seconds=5.0):
    """Bound the memory that lies idle. A buffer is released by the second sweep to find it."""
    configure_cache(most_idle_bytes, sweep_seconds, os.getenv("NUMPY_MADVISE_HUGEPAGE") != "0")


def idle_bytes():
    """Count the bytes that the cache holds and no array uses."""
    return count_idle_bytes()


configure()
prepare_for_forks()
