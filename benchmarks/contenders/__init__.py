"""The libraries that are timed. Each is imported only inside its own process."""

from collections.abc import Callable, Sequence
from pkgutil import resolve_name
from typing import Any, Protocol

import numpy as np

from benchmarks.workloads import Workload

Step = Callable[[], Sequence[Any]]

OURS = "cupyops"
ADAPTER = "cupyops.torch"
REFERENCE = "cupyops-float64"
PYTORCH = "pytorch"
CHANNELS_LAST = "channels-last"
RUNTIMES = ("onnxruntime", "openvino")
PEERS = (PYTORCH, CHANNELS_LAST, *RUNTIMES)

_CLASSES = {
    OURS: "ours:Cupyops",
    REFERENCE: "ours:Float64Reference",
    ADAPTER: "pytorch:Adapter",
    PYTORCH: "pytorch:PyTorch",
    CHANNELS_LAST: "pytorch:ChannelsLast",
    "onnxruntime": "runtimes:OnnxRuntime",
    "openvino": "runtimes:OpenVino",
}


class Contender(Protocol):
    """A library, set up for one device and one number of threads."""

    versions: dict[str, str]

    def prepare(self, workload: Workload, mode: str) -> Step | None:
        """Give the call to time, which returns every result; None if the library cannot do it."""

    def to_numpy(self, result: Any) -> np.ndarray:
        """Bring one result to the host."""


def create(name: str, gpu: bool, threads: int) -> Contender:
    """Import and set up a library. Raise ImportError if it is not to be had."""
    return resolve_name(f"{__name__}.{_CLASSES[name]}")(gpu, threads)
