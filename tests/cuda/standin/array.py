"""The stand-in's array: a wrapper that NumPy cannot see into."""

import math
import operator
from types import SimpleNamespace

import numpy as np

from tests.cuda.standin.devices import Device, count_read, count_upload
from tests.cuda.standin.memory import alloc
from tests.cuda.standin.streams import copy_later, enqueue, evaluate, is_capturing

SCALARS = (bool, int, float, complex, np.generic)


class UnwrittenError(AssertionError):
    """A use of elements that `empty` gave and nothing has written."""


class ndarray:
    __slots__ = ("__weakref__", "_allocation", "_host", "base")
    __array_priority__ = 100
    __hash__ = None

    shape = property(lambda self: self._host.shape)
    strides = property(lambda self: self._host.strides)
    dtype = property(lambda self: self._host.dtype)
    ndim = property(lambda self: self._host.ndim)
    size = property(lambda self: self._host.size)
    itemsize = property(lambda self: self._host.itemsize)
    nbytes = property(lambda self: self._host.nbytes)
    device = property(lambda self: Device(self._allocation.device_id))
    data = property(
        lambda self: SimpleNamespace(
            ptr=self._host.ctypes.data, device_id=self.device.id, mem=self._allocation
        )
    )
    T = property(lambda self: self.transpose())

    def __init__(self, shape, dtype, memptr, strides):
        view = at_address(memptr.mem, memptr.ptr, shape, dtype, strides)
        self._host, self._allocation, self.base = view._host, memptr.mem, None

    @property
    def flags(self):
        flags = self._host.flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def get(self, stream=None, order="C", out=None, blocking=True):
        count_read()
        values = _checked(self).copy(order)
        if out is None:
            return values
        if (out.shape, out.dtype) != (self.shape, self.dtype):
            raise TypeError(f"{out.dtype} {out.shape} cannot be obtained from {self!r}")
        (np.copyto if blocking else copy_later)(out, values)
        return out

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __format__(self, specification):
        return format(self.get(), specification)

    def __repr__(self):
        return f"<stand-in {self._host!r} on device {self.device.id}>"

    def __reduce__(self):
        return upload, (self.get(),)

    def __deepcopy__(self, memo):
        with self.device:
            return self.copy()

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key):
        key = index_key(key)
        # The ellipsis makes NumPy give a view of one element, as CuPy does, and not a scalar.
        key = key if any(part is Ellipsis for part in key) else (*key, ...)
        return rearranged(self, evaluate(lambda: self._host[key]))

    def __setitem__(self, key, value):
        write(self, operand(value), index_key(key))

    def fill(self, value):
        write(self, operand(value))

    def reshape(self, *shape, order="C"):
        return rearranged(self, evaluate(lambda: self._host.reshape(*shape, order=order)))

    def ravel(self, order="C"):
        return rearranged(self, evaluate(lambda: self._host.ravel(order)))

    def transpose(self, *axes):
        return rearranged(self, self._host.transpose(*axes))

    def swapaxes(self, axis1, axis2):
        return rearranged(self, self._host.swapaxes(axis1, axis2))

    def squeeze(self, axis=None):
        return rearranged(self, self._host.squeeze(axis))

    def view(self, dtype=None):
        return rearranged(self, self._host.view(self.dtype if dtype is None else dtype))

    def copy(self, order="C"):
        return store(operand(self), order)

    def astype(self, dtype, order="K", *, copy=True):
        result = evaluate(lambda: self._host.astype(dtype, order, copy=copy))
        if result is self._host:
            return self
        operand(self)
        return store(result, "K")


def allocate(shape, dtype, order="C", *, blank):
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufc" or not dtype.isnative:
        raise ValueError(f"Unsupported dtype {dtype}")
    shape = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else (shape,)))
    allocation = alloc(math.prod(shape) * dtype.itemsize, blank=blank)
    host = allocation.bytes.view(dtype).reshape(shape, order=order)
    return _wrap(host, allocation)


def at_address(allocation, address, shape, dtype, strides):
    host = np.ndarray(shape, dtype, allocation.bytes, address - allocation.address, strides)
    return _wrap(host, allocation)


def store(values, order="C"):
    """Put NumPy's result in new memory on the current device."""
    values = np.asarray(values)
    if order == "K" and not values.flags.c_contiguous:
        axes = np.argsort([-abs(stride) for stride in values.strides], kind="stable")
        packed = store(values.transpose(axes))
        return _wrap(packed._host.transpose(np.argsort(axes)), packed._allocation)
    order = "F" if order == "F" else "C"
    array = allocate(values.shape, values.dtype, order, blank=is_capturing())
    write(array, values)
    return array


def upload(values, dtype=None, order="K"):
    count_upload()
    values = np.asarray(values, dtype)
    # From the host, CuPy keeps Fortran order and no other, and changes to the GPU's byte order.
    order = "F" if order == "F" or (order != "C" and values.flags.fnc) else "C"
    return store(values.astype(values.dtype.newbyteorder("="), copy=False), order)


def rearranged(source, result):
    """Wrap what NumPy made of `source`. A view launches nothing, so any device may be current."""
    if source._allocation.holds(result) or (result.size == 0 and source.size == 0):
        return _wrap(result, source._allocation, source if source.base is None else source.base)
    operand(source)
    return store(result)


def resident(array):
    """Give the values of an array that a kernel is about to touch."""
    if not isinstance(array, ndarray):
        raise TypeError(f"Unsupported type {type(array)}")
    if array.device != Device():
        raise ValueError(
            f"The device where the array resides ({array.device.id}) is different from the "
            f"current device ({Device().id})"
        )
    return array._host


def operand(value):
    """Give the values of an array or scalar that a kernel is about to read."""
    if isinstance(value, SCALARS):
        return value
    host = resident(value)
    return host if is_capturing() else _checked(value)


def write(array, values, key=...):
    host = resident(array)

    def assign():
        with np.errstate(all="ignore"):
            host[key] = values
        if (flags := array._allocation.flags_of(host)) is not None:
            flags[(*key, slice(None)) if isinstance(key, tuple) else key] = 1

    enqueue(assign)


def index_key(key):
    """Turn an index into NumPy's, counting the traffic that it costs CuPy."""
    return tuple(map(_key_part, key if isinstance(key, tuple) else (key,)))


def _key_part(part):
    if isinstance(part, ndarray):
        if part.dtype == bool:
            count_read()  # The result's length depends on the mask.
        return operand(part)
    if isinstance(part, list | tuple | np.ndarray):
        count_upload()
    return part


def _checked(array):
    flags = array._allocation.flags_of(array._host)
    if flags is not None and not flags.all():
        missing = np.argwhere(~flags.all(axis=-1))
        raise UnwrittenError(
            f"unwritten: {len(missing)} elements of an array of shape {array.shape}, "
            f"the first at {missing[0].tolist()}"
        )
    return array._host


def _wrap(host, allocation, base=None):
    array = object.__new__(ndarray)
    array._host, array._allocation, array.base = host, allocation, base
    return array
