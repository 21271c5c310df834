"""Running a CUDA kernel on the host, and holding the launch to the rules of a GPU."""

import ctypes
import math
import random
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tests.cuda.host import compiler

MAX_GRID = (2**31 - 1, 65_535, 65_535)
MAX_BLOCK = (1024, 1024, 64)
INPUT, OUTPUT, SHARED, CONSTANT = range(4)

_shufflers = []


class KernelError(AssertionError):
    """A launch that a GPU would refuse, or whose result there would be undefined."""


class Buffer(NamedTuple):
    """A pointer argument, with the address of a flag per byte that says if it holds a value."""

    array: np.ndarray
    written: int | None


@contextmanager
def shuffled(seed):
    """Run the blocks of each launch, and the threads of each block, in a seeded random order."""
    _shufflers.append(random.Random(seed))
    try:
        yield
    finally:
        _shufflers.pop()


class Parameter(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ("is_pointer", "is_const", "kind", "size")]

    def accepts(self, value):
        if value is None or isinstance(value, Buffer):
            # A pointer to a struct is a vector of elements, checked access by access.
            return self.is_pointer and (
                value is None or self.kind == ord("V") or self._is(value.array.dtype)
            )
        return not self.is_pointer and self._is(value.dtype)

    def _is(self, dtype):
        kind = "i" if dtype.kind in "biu" else dtype.kind
        return (chr(self.kind), self.size) == (kind, dtype.itemsize)

    def __str__(self):
        kind = {"i": "integer", "f": "float", "V": "struct"}[chr(self.kind)]
        return f"{'pointer to ' * self.is_pointer}{kind} of {self.size} bytes"


class Entry(ctypes.Structure):
    _fields_ = (
        ("call", ctypes.c_void_p),
        ("max_threads", ctypes.c_int),
        ("count", ctypes.c_int),
        ("parameters", Parameter * 32),
    )


class Region(ctypes.Structure):
    _fields_ = (
        ("start", ctypes.c_size_t),
        ("size", ctypes.c_size_t),
        ("written", ctypes.c_void_p),
        ("space", ctypes.c_int),
        ("item_size", ctypes.c_int),
    )


class Fault(ctypes.Structure):
    _fields_ = (
        ("message", ctypes.c_char * 256),
        ("region", ctypes.c_int),
        ("instruction", ctypes.c_size_t),
    )


def launch(source, name, grid, block, arguments):
    """Run a kernel on `Buffer`s, None and NumPy scalars, or raise `KernelError`."""
    seed = _shufflers[-1].randrange(1, 2**64) if _shufflers else 0
    run(compiler.load(source), name, grid, block, arguments, seed)


def run(module, name, grid, block, arguments, seed):
    """Launch from a loaded module, in order if `seed` is 0. Give the names of its `Region`s."""
    entry = Entry.in_dll(module.library, f"entry_{name}")
    sizes = (*_extents(name, "grid", grid, MAX_GRID), *_extents(name, "block", block, MAX_BLOCK))
    if math.prod(block) > entry.max_threads:
        raise KernelError(f"{name}: block {block} exceeds {entry.max_threads} threads")
    _check_arguments(name, entry, arguments)
    values = [_by_value(argument) for argument in arguments]
    regions = _regions(module, entry, arguments)
    fault = Fault()
    module.runner.launch(
        ctypes.c_void_p(entry.call),
        (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values)),
        (ctypes.c_uint * 6)(*sizes),
        (Region * len(regions))(*regions.values()),
        len(regions),
        ctypes.c_uint64(seed),
        ctypes.byref(fault),
    )
    if fault.message:
        memory = f", {list(regions)[fault.region]}" if fault.region >= 0 else ""
        lines = module.locate(fault.instruction) if fault.instruction else ()
        place = f", at {', '.join(lines)}" if lines else ""
        raise KernelError(f"{name}: {fault.message.decode()}{memory}{place}")
    return list(regions)


def _extents(name, what, extents, limits):
    padded = (*extents, 1, 1)[:3]
    if len(extents) > 3 or not all(0 < n <= most for n, most in zip(padded, limits, strict=True)):
        raise KernelError(f"{name}: {what} {extents} is empty or exceeds {limits}")
    return padded


def _check_arguments(name, entry, arguments):
    if len(arguments) != entry.count:
        raise KernelError(f"{name}: expected {entry.count} arguments, got {len(arguments)}")
    for position, argument in enumerate(arguments):
        parameter = entry.parameters[position]
        is_array = isinstance(argument, Buffer)
        if not parameter.accepts(argument):
            found = f"an array of {argument.array.dtype}" if is_array else repr(argument)
            raise KernelError(f"{name}: argument {position} must be {parameter}, got {found}")
        if is_array and not argument.array.flags.c_contiguous:
            raise KernelError(f"{name}: argument {position} is strided, which a kernel cannot see")


def _by_value(argument):
    if isinstance(argument, np.generic):
        return np.array(argument)
    return np.array(0 if argument is None else argument.array.ctypes.data, np.uintp)


def _regions(module, entry, arguments):
    regions = {}
    # The first region that holds an address counts, so an input that is also an output is watched.
    for space in (OUTPUT, INPUT):
        for position, argument in enumerate(arguments):
            if isinstance(argument, Buffer) and entry.parameters[position].is_const != space:
                array, written = argument
                region = Region(array.ctypes.data, array.nbytes, written, space, array.itemsize)
                regions[f"argument {position}"] = region
    for name, address, size in module.shared_variables:
        regions[f"{name} at {address:#x}"] = Region(address, size, None, SHARED, 0)
    regions["a constant"] = Region(module.base, module.constants_size, None, CONSTANT, 0)
    return regions
