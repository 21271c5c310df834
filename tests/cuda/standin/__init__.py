"""A strict stand-in for the small part of CuPy that cupyops uses.

It may refuse what CuPy allows, but never the reverse. Kernels go to the host runner.
"""

from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np

from tests.cuda.host import runner
from tests.cuda.standin import cublas, memory, routines, streams
from tests.cuda.standin.array import ndarray, resident
from tests.cuda.standin.devices import DEVICE_COUNT, Device

DTYPES = "bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
MEMORY_BYTES = 80 * 2**30


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name, self.options = code, name, options

    def __call__(self, grid, block, args):
        if not (isinstance(grid, tuple) and isinstance(block, tuple)):
            raise TypeError(f"expected the grid and block as tuples, got {grid} and {block}")
        arguments = [_marshal(value) for value in args]
        # A buffer holds only the address of its flags, so a graph must keep the arrays too.
        streams.enqueue(lambda _=args: runner.launch(self.code, self.name, grid, block, arguments))


def _marshal(value):
    if isinstance(value, ndarray):
        host = resident(value)
        # A kernel sees memory, so a dense array's axes may be in any order.
        host = host.transpose(np.argsort(host.strides)[::-1])
        flags = value._allocation.flags_of(host)
        return runner.Buffer(host, None if flags is None else flags.ctypes.data)
    if isinstance(value, np.ndarray) and value.shape == () and value.dtype.kind == "V":
        return value[()]
    if isinstance(value, np.generic) and value.itemsize >= 64:
        raise TypeError(f"CuPy 14.0 takes no scalar of {value.itemsize} bytes")
    if value is None or isinstance(value, np.generic):
        return value
    if isinstance(value, bool | int | float):
        return np.array(value)[()]
    raise TypeError(f"Unsupported type {type(value)}")


def _device_properties(device):
    return {"name": b"host stand-in", "major": 9, "minor": 0}


cupy = ModuleType("cupy", __doc__)
vars(cupy).update(
    routines.NAMES,
    **{name: getattr(np, name) for name in DTYPES.split()},
    __spec__=ModuleSpec("cupy", None),
    __version__="14.2.0",
    ndarray=ndarray,
    RawKernel=RawKernel,
    get_default_memory_pool=memory.get_default_memory_pool,
    cuda=SimpleNamespace(
        Device=Device,
        Event=streams.Event,
        Graph=streams.Graph,
        MemoryPointer=memory.MemoryPointer,
        MemoryPool=memory.MemoryPool,
        Stream=streams.Stream,
        UnownedMemory=memory.UnownedMemory,
        alloc_pinned_memory=streams.alloc_pinned_memory,
        cublas=cublas.bindings,
        get_cublas_handle=cublas.get_cublas_handle,
        get_elapsed_time=streams.get_elapsed_time,
        get_current_stream=streams.get_current_stream,
        using_allocator=memory.using_allocator,
        set_allocator=lambda allocator=None: None,  # There is no pool to turn off.
        runtime=SimpleNamespace(
            **cublas.DATA_TYPES,
            getDevice=lambda: Device().id,
            getDeviceCount=lambda: DEVICE_COUNT,
            getDeviceProperties=_device_properties,
            memGetInfo=lambda: (MEMORY_BYTES, MEMORY_BYTES),
        ),
    ),
)
