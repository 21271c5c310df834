"""Looking inside the CUDA back end."""

import importlib
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

from cupyops.core.layouts import memory_order
from tests.cuda.kernels import launch_module
from tests.cuda.standin import cublas, products, routines
from tests.cuda.standin.array import ndarray


class Routine(NamedTuple):
    name: str
    size: int  # of what it writes


class Launch(NamedTuple):
    source: str
    entry: str
    grid: tuple
    block: tuple
    arguments: tuple


def cuda_module(name):
    launch_module()
    return importlib.import_module(f"cupyops.cuda.{name}")


@contextmanager
def replanned(module, **changes):
    """Change what plans depend on, for the length of a block."""
    forget = cuda_module("runtime.plans").forget
    forget()
    try:
        with mock.patch.multiple(module, **changes):
            yield
    finally:
        forget()


@contextmanager
def launches():
    """Give a list that gets each `Launch` of the block."""
    module, found = launch_module(), []
    compiled = module._raw_kernel

    def watched(source, entry):
        def launch(grid, block, arguments):
            found.append(Launch(source, entry, grid, block, arguments))
            compiled(source, entry)(grid, block, arguments)

        return launch

    with replanned(module, _raw_kernel=watched):
        yield found


@contextmanager
def launched_entries():
    """Give a list that holds, after the block, the name of each kernel launched in it."""
    entries = []
    with launches() as found:
        yield entries
    entries.extend(launch.entry for launch in found)


@contextmanager
def planned_products():
    """Give a list that gets the outlines of A, B and C in each call of cuBLAS that is planned."""
    module, found = cuda_module("runtime.cublas"), []
    queue = module._queue_product

    def watched(a, b, c, add):
        found.append((a, b, c))
        queue(a, b, c, add)

    with replanned(module, _queue_product=watched):
        yield found


@contextmanager
def cupy_routines():
    """Give a list of the `Routine`s that the stand-in runs in the block: what CuPy would launch."""
    found = []

    def spy(owner, name, describe):
        original = getattr(owner, name)

        def run(*arguments, **options):
            result = original(*arguments, **options)
            found.extend(describe(result, *arguments))
            return result

        return mock.patch.object(owner, name, run)

    def copied(result, source, *_):
        shared = routines.may_share_memory(result, source)
        return [] if shared else [_copy(source, result)]

    def assigned(result, target, key, source):
        return [_copy(source, target[key])] if isinstance(source, ndarray) else []

    def computed(result, function, *operands):
        # Only a single product takes transposed matrices as they are.
        batched = function is products.matmul and result.ndim > 2
        strided = [x for x in operands if batched and not x.flags.c_contiguous]
        copies = [Routine("strided copy", x.size) for x in strided]
        return [*copies, Routine(function.__name__, result.size)]

    with (
        spy(ndarray, "astype", copied),
        spy(ndarray, "copy", copied),
        spy(ndarray, "reshape", copied),
        spy(ndarray, "__setitem__", assigned),
        spy(routines, "_compute", computed),
        spy(cublas, "multiply", lambda _, c, *others: [Routine("matmul", c.size)]),
    ):
        yield found


def _copy(source, target):
    if memory_order(source) != memory_order(target):
        return Routine("strided copy", source.size)
    return Routine("copy" if source.dtype == target.dtype else "conversion", source.size)
