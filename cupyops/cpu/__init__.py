"""The CPU back end: Cython loop nests with OpenMP, around vector loops in C++.

Each family exports its kernels. The primitive that names one says what it does.
"""

try:
    from cupyops.cpu.simd.platform import has_openmp as has_openmp
except ModuleNotFoundError as error:
    raise ImportError(
        f"cupyops was imported from a source tree whose kernels are not built ({__path__[0]}). "
        "Run `make build` there, or leave that folder to use an installed copy."
    ) from error

from cupyops.cpu.boxes import *
from cupyops.cpu.convolution import *
from cupyops.cpu.deformable import *
from cupyops.cpu.elementwise import *
from cupyops.cpu.normalization import *
from cupyops.cpu.pooling import *
from cupyops.cpu.resizing import *
from cupyops.cpu.runtime.buffers import empty as empty
from cupyops.cpu.sampling import *
