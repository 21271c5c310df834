"""Two pretend GPUs, their memory, and a count of the traffic between them and the host."""

import threading
import weakref
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from tests.cuda.standin.streams import refuse_capture

DEVICE_COUNT = 2
ALIGNMENT = 512


class _Current(threading.local):
    def __init__(self):
        self.ids = [0]


_current = _Current()
_counts = []
_allocations = weakref.WeakValueDictionary()


class Device:
    def __init__(self, device=None):
        self.id = _current.ids[-1] if device is None else int(device)

    def __enter__(self):
        if not 0 <= self.id < DEVICE_COUNT:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        _current.ids.append(self.id)
        return self

    def __exit__(self, *exception):
        _current.ids.pop()

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def synchronize(self):
        count_read()


@dataclass
class Traffic:
    reads: int = 0  # to the host, each of which waits for the GPU
    uploads: int = 0


@contextmanager
def counting_traffic():
    _counts.append(Traffic())
    try:
        yield _counts[-1]
    finally:
        _counts.pop()


def count_read():
    refuse_capture("a read to the host")
    for traffic in _counts:
        traffic.reads += 1


def count_upload():
    refuse_capture("an upload")
    for traffic in _counts:
        traffic.uploads += 1


class Allocation:
    """Memory on the current device, aligned as CuPy's is, with a gap on both sides."""

    def __init__(self, size):
        self.device_id = Device().id
        padded = np.empty(size + 3 * ALIGNMENT, np.uint8)
        start = ALIGNMENT + -padded.ctypes.data % ALIGNMENT
        self.bytes = padded[start : start + size]
        self.address = padded.ctypes.data + start
        # One flag per byte, kept only for memory that starts with no values.
        self.written = None
        _allocations[id(self)] = self

    def holds(self, view):
        return 0 <= view.ctypes.data - self.address <= self.bytes.size

    def flags_of(self, view):
        """Give the flags of a view's bytes, along one more axis, or None if there is no need."""
        if self.written is None or view.size == 0:
            return None
        return self.over(self.written, view)

    def over(self, flags, view):
        """Of one flag for each byte of this memory, give those of a view."""
        offset = view.ctypes.data - self.address
        shape, strides = (*view.shape, view.itemsize), (*view.strides, 1)
        return np.ndarray(shape, np.uint8, flags, offset, strides)


def allocation_at(address):
    """Find the live memory that holds an address, if there is any."""
    live = filter(None, (reference() for reference in reversed(_allocations.valuerefs())))
    return next((x for x in live if 0 <= address - x.address < x.bytes.size), None)
