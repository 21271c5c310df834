"""Moving a test's arrays to a back end and back."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np


@dataclass(frozen=True)
class Device:
    name: str
    xp: ModuleType

    @classmethod
    def named(cls, name):
        if name == "cpu":
            return cls(name, np)
        from tests.cuda.runtime import load_cupy

        return cls(name, load_cupy())

    def put(self, array):
        """Copy a NumPy array to this device."""
        return self.xp.asarray(np.array(array, order="C"))

    def get(self, array):
        """Bring an array or a Variable's array to the host, checking that it was on this device."""
        array = getattr(array, "array", array)
        assert isinstance(array, self.xp.ndarray), f"not a {self.name} array: {type(array)}"
        return array if self.xp is np else array.get()
