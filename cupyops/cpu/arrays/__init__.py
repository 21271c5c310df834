"""Arithmetic, sums, concatenation and scattering of large float arrays, on all threads.

These are no primitive's kernels. They stand in for NumPy's routines, where `autograd/routines.py`
finds that they pay.
"""

from cupyops.cpu.arrays.arithmetic import combine
from cupyops.cpu.arrays.joining import cut, join
from cupyops.cpu.arrays.scattering import add_at, is_crowded
from cupyops.cpu.arrays.sums import sum_in_double

__all__ = ["add_at", "combine", "cut", "is_crowded", "join", "sum_in_double"]
