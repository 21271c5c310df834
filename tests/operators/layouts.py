"""Ways to hold the same values in memory. Each takes a device and a NumPy array."""

import numpy as np


def contiguous(device, array):
    return device.put(array)


def strided(device, array):
    every_other = (slice(None, None, 2),) * array.ndim
    spread = np.full([2 * size for size in array.shape], 99).astype(array.dtype)
    spread[every_other] = array
    return device.put(spread)[every_other]


def reversed_axes(device, array):
    backwards = (slice(None, None, -1),) * array.ndim
    return device.put(array[backwards])[backwards]


def fortran(device, array):
    return device.put(array.T).T


def channels_last(device, array):
    order = sorted(range(array.ndim), key=lambda axis: axis == 1)
    return device.put(array.transpose(order)).transpose(tuple(np.argsort(order).tolist()))


def shifted(device, array):
    """Start one element into an allocation, so that no vector load is aligned."""
    return device.put(np.insert(array.ravel(), 0, 1))[1:].reshape(array.shape)


def read_only(device, array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(device, array):
    return (
        np.frombuffer(bytearray(1) + array.tobytes(), np.uint8)[1:]
        .view(array.dtype)
        .reshape(array.shape)
    )


def byte_swapped(device, array):
    return array.astype(array.dtype.newbyteorder())


def layouts(device):
    anywhere = [strided, reversed_axes, fortran, channels_last, shifted]
    return [*anywhere, read_only, unaligned, byte_swapped] if device.name == "cpu" else anywhere
