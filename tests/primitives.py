"""Every primitive that the library declares."""

from cupyops.autograd.primitive import Primitive


def _with_kernels(base):
    for subclass in base.__subclasses__():
        yield from [subclass] if "kernel" in vars(subclass) else []
        yield from _with_kernels(subclass)


PRIMITIVES = list(_with_kernels(Primitive))
