"""For scripts that fork. Importing this does not import cupyops."""

import os
import signal

import numpy as np


def convolve(threads=None):
    """Do enough work to start OpenMP's threads, and check the result."""
    import cupyops

    if threads:
        cupyops.set_num_threads(threads)
    y = cupyops.conv2d(np.ones((4, 8, 64, 64), np.float32), np.ones((8, 8, 3, 3), np.float32))
    assert (y == 72).all()


def in_child(function):
    """Run a function in a forked child, which must neither fail nor hang."""
    child = os.fork()
    if child == 0:
        signal.alarm(60)
        try:
            function()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
