"""Every primitive that the library declares, and the uses that the catalogue makes of them."""

import functools
from typing import NamedTuple
from unittest import mock

from cupyops import Variable
from cupyops.autograd.primitive import Primitive
from tests.devices import Device
from tests.operators.catalogue import CATALOGUE
from tests.operators.checks import derivative_values
from tests.operators.seeded import normal


class Use(NamedTuple):
    kind: type
    options: object
    operands: tuple  # NumPy arrays or None

    def primitive(self):
        return self.kind(self.options)


def _with_kernels(base):
    for subclass in base.__subclasses__():
        yield from [subclass] if "kernel" in vars(subclass) else []
        yield from _with_kernels(subclass)


PRIMITIVES = list(_with_kernels(Primitive))
KERNELS = [primitive.kernel for primitive in PRIMITIVES]


def uses_of(kernel, dtype="float64"):
    """List a kernel's uses in the catalogue's calls and their first two derivatives."""
    uses = [use for use in _all_uses(dtype) if use.kind.kernel == kernel]
    assert uses, f"no call in the catalogue reaches {kernel}"
    return uses


@functools.cache
def _all_uses(dtype):
    cpu, forward, uses = Device.named("cpu"), Primitive.forward, {}

    def record(self, inputs):
        shapes = tuple(getattr(array, "shape", None) for array in inputs)
        # Of alike uses the last is kept, since it is the one that was differentiated.
        uses[type(self), self.options, shapes] = Use(type(self), self.options, inputs)
        return forward(self, inputs)

    with mock.patch.object(Primitive, "forward", record):
        Variable(normal(2, 3, 5).astype(dtype)) @ normal(2, 5, 4).astype(dtype)
        for call in CATALOGUE:
            call.astype(dtype).run(cpu)
            if call.inputs:
                derivative_values(call.astype(dtype), cpu, order=2)
    return list(uses.values())
