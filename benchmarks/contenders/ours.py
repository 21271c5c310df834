"""cupyops on NumPy or CuPy arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import cupyops
from benchmarks.contenders import Step
from benchmarks.contenders.modes import make_step
from benchmarks.devices import array_module
from benchmarks.workloads import NETWORKS, Workload
from cupyops.cpu.simd import isa


class Cupyops:
    """The public functions, with the default settings."""

    def __init__(self, gpu: bool, threads: int) -> None:
        cupyops.set_num_threads(threads)
        self.xp = array_module(gpu)
        build = "CUDA" if gpu else isa.active()
        self.versions = {"cupyops": f"{cupyops.__version__} ({build})", "NumPy": np.__version__}
        if gpu:
            self.versions["CuPy"] = self.xp.__version__

    def prepare(self, workload: Workload, mode: str) -> Step:
        """Give the call to time."""
        if workload.op not in NETWORKS:
            return make_step(self, getattr(cupyops, workload.op), workload, mode)
        from examples import resnet

        state = resnet.pretrained_state(workload.op)
        network = resnet.from_state({name: self.put(array, name) for name, array in state.items()})
        return make_step(self, lambda input: network(input), workload, mode)

    def put(self, array: np.ndarray, name: str) -> Any:
        """Move an array to the device."""
        return self.xp.asarray(array)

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


class Float64Reference(Cupyops):
    """The CPU back end in float64: what results are checked against where no peer runs."""

    def __init__(self, gpu: bool, threads: int) -> None:
        super().__init__(False, threads)
        self.versions = {}

    def prepare(self, workload: Workload, mode: str) -> Step:
        """Give the call to time."""
        self.constants = workload.roles.keys() - workload.differentiable
        return super().prepare(workload, mode)

    def put(self, array: np.ndarray, name: str) -> np.ndarray:
        """Widen the data, but not the constants: the boxes' dtype decides the bins."""
        keep = array.dtype.kind != "f" or name in self.constants
        return array if keep else array.astype(np.float64)
