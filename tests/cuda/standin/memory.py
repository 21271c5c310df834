"""Where arrays get their memory: from a pool, or from another library's allocator."""

import ctypes
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from tests.cuda.standin.devices import Allocation, Device

POISON = 0xFF  # NaN as any float


class UnownedMemory(Allocation):
    """Another library's bytes. It may write them unseen, so they have no flags."""

    def __init__(self, ptr, size, owner, device_id):
        with Device(device_id):
            super().__init__(0)
        self._owner = owner
        if size:
            self.address = ptr
            buffer = (ctypes.c_uint8 * size).from_address(ptr)
            buffer.owner = owner  # A view on the host may outlive the array that it came from.
            self.bytes = np.frombuffer(buffer, np.uint8)


class MemoryPointer:
    def __init__(self, mem, offset):
        assert 0 <= offset <= mem.bytes.size
        self.mem, self.ptr = mem, mem.address + offset


class MemoryPool:
    """It never reuses memory, and only counts what it has handed out."""

    def __init__(self):
        self._total = 0

    def malloc(self, size):
        self._total += size
        return MemoryPointer(Allocation(size), 0)

    def total_bytes(self):
        return self._total

    def free_all_blocks(self):
        pass


_DEFAULT_POOL = MemoryPool()
_allocator = ContextVar("allocator", default=_DEFAULT_POOL.malloc)


def get_default_memory_pool():
    return _DEFAULT_POOL


@contextmanager
def using_allocator(allocator):
    token = _allocator.set(allocator)
    try:
        yield
    finally:
        _allocator.reset(token)


def alloc(size, *, blank):
    """Get an `Allocation` from the current allocator."""
    memory = _allocator.get()(size).mem
    assert (memory.bytes.size, memory.device_id) == (size, Device().id)
    if blank:
        memory.bytes.fill(POISON)
        if not isinstance(memory, UnownedMemory):
            memory.written = np.zeros(size, np.uint8)
    return memory
