"""One call of a public function, which any test can run on any back end."""

import functools
import importlib
import inspect
import re
from dataclasses import dataclass, field, replace

import numpy as np

import cupyops
from cupyops.functions.operators import OPERATORS

UNDECLARED = "{} is not declared: give it `@operator`, and export it from cupyops/__init__.py"


def declared(name):
    assert name in OPERATORS, UNDECLARED.format(name)
    return OPERATORS[name]


def stem_of(name):
    """Return an operator's name without its rank."""
    return re.sub(r"\dd$", "", name)


def stems_in(family):
    names = [name for name, operator in OPERATORS.items() if operator.family == family]
    return tuple(dict.fromkeys(map(stem_of, names)))


@functools.cache
def parameters_of(function):
    return inspect.signature(function).parameters


@dataclass(frozen=True)
class Call:
    """A function's name and arguments. Arrays named "a[0]", "a[1]" are passed as the list `a`."""

    name: str
    inputs: dict  # the arrays that have derivatives
    options: dict = field(default_factory=dict)
    constants: dict = field(default_factory=dict)  # boxes, scores and indices
    label: str = ""

    @classmethod
    def of(cls, name, **arguments):
        """Sort arguments by their declared roles. Arrays may be given as nested lists."""
        inputs, constants = {}, {}
        for key, role in declared(name).operands.items():
            if key in arguments and role.gradient == "computed":
                inputs[key] = np.asarray(arguments.pop(key), float)
            elif key in arguments:
                constants[key] = np.asarray(arguments.pop(key))
        return cls(name, inputs, arguments, constants)

    def __str__(self):
        return f"{self.name}-{self.label}" if self.label else self.name

    def __repr__(self):
        arrays = [f"{key}={array.dtype}{list(array.shape)}" for key, array in self.arrays.items()]
        options = [f"{key}={value!r}" for key, value in self.options.items()]
        return f"{self.name}({', '.join(arrays + options)})"

    def _repr_pretty_(self, printer, cycle):
        """Have Hypothesis report shapes, and not whole arrays."""
        printer.text(repr(self))

    @property
    def family(self):
        return declared(self.name).family

    @property
    def stem(self):
        return stem_of(self.name)

    @property
    def rank(self):
        return int(self.name[-2]) if self.stem != self.name else self.inputs["input"].ndim - 2

    @property
    def parameters(self):
        return parameters_of(declared(self.name).function)

    def role(self, key):
        return declared(self.name).operands[key.partition("[")[0]]

    @property
    def arrays(self):
        return self.inputs | self.constants

    @property
    def first(self):
        """The name of the first array, which is usually "input"."""
        return next(iter(self.arrays))

    @property
    def dtype(self):
        return self.arrays[self.first].dtype

    def astype(self, dtype):
        """Convert the inputs. The constants keep their own dtypes."""
        return self.having(**{key: array.astype(dtype) for key, array in self.inputs.items()})

    def having(self, **changes):
        """Replace some arguments, or add options."""
        parts = {name: dict(getattr(self, name)) for name in ("inputs", "constants", "options")}
        for key, value in changes.items():
            next((part for part in parts.values() if key in part), parts["options"])[key] = value
        return replace(self, **parts)

    def labelled(self, label):
        return replace(self, label=label)

    def put(self, device):
        return {key: device.put(array) for key, array in self.arrays.items()}

    def __call__(self, arrays):
        """Call the function on device arrays or Variables, and return a tuple of its results."""
        return _as_tuple(getattr(cupyops, self.name)(**_gather_lists(arrays), **self.options))

    def run(self, device):
        return tuple(device.get(result) for result in self(self.put(device)))

    def expected(self):
        """Return a tuple of the reference's results, as many as the function gives."""
        exact = self.astype(np.float64) if self.dtype.kind == "f" else self
        arguments = _gather_lists(exact.arrays) | self.options
        count = 2 if arguments.pop("return_indices", False) else 1
        reference = getattr(importlib.import_module(f"tests.{self.family}.reference"), self.stem)
        if "rank" in parameters_of(reference):
            arguments["rank"] = self.rank
        with np.errstate(invalid="ignore", over="ignore"):
            return _as_tuple(reference(**arguments))[:count]


def _as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def _gather_lists(arrays):
    arguments = {}
    for key, array in arrays.items():
        name, bracket, _ = key.partition("[")
        arguments[name] = [*arguments.get(name, []), array] if bracket else array
    return arguments
