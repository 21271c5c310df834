"""The CUDA back end, for CuPy arrays.

Each family exports its kernels. The primitive that names one says what it does.
"""

from cupyops.cuda.boxes import *
from cupyops.cuda.convolution import *
from cupyops.cuda.deformable import *
from cupyops.cuda.elementwise import *
from cupyops.cuda.normalization import *
from cupyops.cuda.pooling import *
from cupyops.cuda.resizing import *
from cupyops.cuda.runtime.allocation import empty as empty
from cupyops.cuda.sampling import *
