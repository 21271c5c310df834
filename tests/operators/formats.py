"""Calls that run under a memory format."""

from dataclasses import dataclass

import cupyops
from cupyops.core.arrays import namespace
from tests.operators.calls import Call

FORMATS = ("contiguous", "channels_last")


def is_dense_in(memory_format, array):
    if memory_format == "channels_last" and array.ndim > 2:
        array = array.transpose(0, *range(2, array.ndim), 1)
    return array.flags.c_contiguous


@dataclass(frozen=True, repr=False)
class Formatted(Call):
    """A call that has its own setting, which ends before any gradient is taken."""

    memory_format: str = "channels_last"

    @classmethod
    def like(cls, call, memory_format="channels_last"):
        return cls(call.name, call.inputs, call.options, call.constants, call.label, memory_format)

    def __call__(self, arrays):
        with cupyops.using_config("memory_format", self.memory_format):
            return super().__call__(arrays)


class ChannelsLast(Formatted):
    """A call whose feature maps are made channels-last too."""

    def __str__(self):
        return f"{super().__str__()}-channels_last"

    def __repr__(self):
        return f"{super().__repr__()} from channels_last to {self.memory_format}"

    def __call__(self, arrays):
        arrays = dict(arrays)
        for key in arrays.keys() & {"input", "indices", "offset", "mask"}:
            if isinstance(arrays[key], cupyops.Variable):
                arrays[key].array = _relaid(arrays[key].array)
            else:
                arrays[key] = _relaid(arrays[key])
        return super().__call__(arrays)


def _relaid(array):
    xp = namespace(array)
    return xp.moveaxis(xp.ascontiguousarray(xp.moveaxis(array, 1, -1)), -1, 1)
