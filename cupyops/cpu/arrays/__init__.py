"""Arithmetic, sums and concatenation of large float arrays, on all threads.

These are no primitive's kernels. They stand in for NumPy's routines, where `autograd/routines.py`
finds that they pay.
"""

from cupyops.cpu.arrays.arithmetic import combine
from cupyops.cpu.arrays.joining import cut, join
from cupyops.cpu.arrays.sums import sum_in_double

__all__ = ["combine", "cut", "join", "sum_in_double"]
