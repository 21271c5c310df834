"""Calling a function in a process whose CuPy is the real one, with or without a GPU."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.util import Finalize

from tests.cuda.runtime import missing


def call(function, *arguments):
    """Call a module-level function there. Its module must not load the stand-in on import."""
    if problem := _import_problem():
        missing(f"the real CuPy is needed: {problem}")
    return _pool().submit(function, *arguments).result()


@functools.cache
def _pool():
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    # A worker of another pool joins its children before it would stop this one, and so would hang.
    # The priority puts this ahead of the closing of the pool's queues.
    Finalize(None, pool.shutdown, exitpriority=100)
    return pool


@functools.cache
def _import_problem():
    return _pool().submit(_try_import).result()


def _try_import():
    try:
        import cupy

        cupy.cuda.nvrtc.getVersion()
    except Exception as error:  # CuPy fails in many ways.
        return f"{type(error).__name__}: {error}"
    return None
