"""The libraries that are timed. Each is imported only inside its own process."""

from collections.abc import Callable, Sequence
from pkgutil import resolve_name
from typing import Any, Protocol

import numpy as np

from benchmarks.workloads import Workload

Step = Callable[[], Sequence[Any]]

OURS = "cupyops"
COLUMNS = "cupyops-columns"
ADAPTER = "cupyops.torch"
REFERENCE = "cupyops-float64"
PYTORCH = "pytorch"
CHANNELS_LAST = "channels-last"
RUNTIMES = ("onnxruntime", "openvino")
PYTORCH_PEERS = (PYTORCH, CHANNELS_LAST)
NETWORK_PEERS = (*PYTORCH_PEERS, *RUNTIMES)
SCIPY = "scipy"
IMAGE_LIBRARIES = (SCIPY, "opencv")
PEERS = (*NETWORK_PEERS, *IMAGE_LIBRARIES)
# These round their operands, so they judge no result and stay out of the other peers' ratios.
TF32_PEERS = ("tf32", "tf32-channels-last")

# Narrower groups have a direct kernel, and use neither dense method.
_LEAST_DENSE_GROUP = 5

_CLASSES = {
    OURS: "ours:Cupyops",
    COLUMNS: "ours:Columns",
    REFERENCE: "ours:Float64Reference",
    ADAPTER: "pytorch:Adapter",
    PYTORCH: "pytorch:PyTorch",
    CHANNELS_LAST: "pytorch:ChannelsLast",
    "tf32": "pytorch:Tf32",
    "tf32-channels-last": "pytorch:Tf32ChannelsLast",
    "onnxruntime": "runtimes:OnnxRuntime",
    "openvino": "runtimes:OpenVino",
    SCIPY: "images:SciPy",
    "opencv": "images:OpenCv",
}


class Contender(Protocol):
    """A library, set up for one device and one number of threads."""

    versions: dict[str, str]

    def prepare(self, workload: Workload, mode: str) -> Step | None:
        """Give the call to time, which returns every result; None if the library cannot do it."""

    def to_numpy(self, result: Any) -> np.ndarray:
        """Bring one result to the host."""


def is_worth_timing(name: str, workload: Workload) -> bool:
    """Say whether a row admits a library, and a variant of one differs there from its original."""
    if name in workload.without:
        return False
    convolves = workload.is_network or workload.op.startswith("conv")
    if name == ADAPTER:
        return (workload.is_detection or workload.resamples) and "train" in workload.modes
    if name in TF32_PEERS:
        return convolves and workload.dtype == "float32"
    if name == COLUMNS:  # cuBLAS cannot be captured
        is_grouped = workload.params.get("groups", 1) > 1
        is_narrow = is_grouped and workload.weight[1] < _LEAST_DENSE_GROUP
        return convolves and not (is_narrow or workload.graph)
    return True


def create(name: str, gpu: bool, threads: int) -> Contender:
    """Import and set up a library. Raise ImportError if it is not to be had."""
    return resolve_name(f"{__name__}.{_CLASSES[name]}")(gpu, threads)
