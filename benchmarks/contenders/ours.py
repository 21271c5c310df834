"""cupyops on NumPy or CuPy arrays."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import cupyops
from benchmarks.contenders import Step
from benchmarks.contenders.graphs import capture_cupy
from benchmarks.contenders.modes import function_for, make_network_step, make_step
from benchmarks.devices import array_module
from benchmarks.workloads import Workload
from benchmarks.workloads.network import Layer
from cupyops.cpu.simd import isa

_JOINTS = {
    "flatten": lambda x: x.reshape(len(x), -1),
    "concatenate": lambda *parts: cupyops.concatenate(parts, axis=1),
    "multiply": operator.mul,
}


class Cupyops:
    """The public functions, with the default settings but for each row's memory format."""

    def __init__(self, gpu: bool, threads: int) -> None:
        cupyops.set_num_threads(threads)
        self.xp = array_module(gpu)
        self._channels_last = False
        build = "CUDA" if gpu else isa.active()
        self.versions = {"cupyops": f"{cupyops.__version__} ({build})", "NumPy": np.__version__}
        if gpu:
            self.versions["CuPy"] = self.xp.__version__

    def prepare(self, workload: Workload, mode: str) -> Step:
        """Give the call to time."""
        # A network gets its input C-ordered, as from a user, and a layer as from the one before.
        comes_formatted = workload.has_format and not workload.is_network
        self._channels_last = comes_formatted and workload.memory_format == "channels_last"
        if workload.is_network:
            step = make_network_step(self, workload, mode)
        else:
            step = make_step(self, function_for(cupyops, workload), workload, mode)
        if workload.memory_format != "contiguous":
            step = _configured(step, "memory_format", workload.memory_format)
        return capture_cupy(_configured(step, "check_values", False)) if workload.graph else step

    def put(self, array: np.ndarray, name: str) -> Any:
        """Move an array to the device, in the row's format."""
        if not (
            self._channels_last and name in ("input", "indices", "upstream") and array.ndim > 2
        ):
            return self.xp.asarray(array)
        pixels = self.xp.asarray(np.ascontiguousarray(np.moveaxis(array, 1, -1)))
        return self.xp.moveaxis(pixels, -1, 1)

    def constant(self, weight: Any) -> Any:
        """Pack a weight."""
        return cupyops.PackedWeight(weight)

    def bind(self, layer: Layer, parameters: dict[str, Any]) -> Callable[..., Any]:
        """Give a layer's function. Convolutions take their activation and residual themselves."""
        function = _JOINTS.get(layer.op) or getattr(cupyops, layer.op)
        call = partial(function, **parameters, **layer.options)
        if layer.is_product:
            return lambda x, residual=None: call(x, activation=layer.activation, residual=residual)
        activate = getattr(cupyops, layer.activation) if layer.activation else lambda y: y
        if layer.residual:
            return lambda x, residual: activate(call(x) + residual)
        return lambda *inputs: activate(call(*inputs))

    def track(self, array: Any) -> cupyops.Variable:
        """Make a leaf that needs a gradient."""
        return cupyops.Variable(array)

    def grad(self, y: Any, inputs: list[Any], gy: Any, *, graph: bool) -> Sequence[Any]:
        """Differentiate `y`."""
        return cupyops.grad([y], inputs, None if gy is None else [gy], enable_double_backprop=graph)

    def to_numpy(self, result: Any) -> np.ndarray:
        """Bring one result to the host."""
        array = result.array if isinstance(result, cupyops.Variable) else result
        return array if self.xp is np else array.get()


class Columns(Cupyops):
    """The same on a GPU, with every dense product going through columns and cuBLAS."""

    def __init__(self, gpu: bool, threads: int) -> None:
        from cupyops.cuda.convolution import methods

        methods.IMPLICIT_DTYPES = ()  # before any call, whose plan would be kept
        super().__init__(gpu, threads)


class Float64Reference(Cupyops):
    """The CPU back end in float64: what results are checked against where no peer will do."""

    def __init__(self, gpu: bool, threads: int) -> None:
        super().__init__(False, threads)
        self.versions = {}

    def prepare(self, workload: Workload, mode: str) -> Step:
        """Give the call to time."""
        self.constants = workload.roles.keys() - workload.differentiable
        return super().prepare(replace(workload, graph=False), mode)

    def put(self, array: np.ndarray, name: str) -> np.ndarray:
        """Widen the data, but not the constants: the boxes' dtype decides the bins."""
        keep = array.dtype.kind != "f" or name in self.constants
        return super().put(array if keep else array.astype(np.float64), name)


def _configured(step: Step, name: str, value: Any) -> Step:
    def configured_step() -> Sequence[Any]:
        with cupyops.using_config(name, value):
            return step()

    return configured_step
