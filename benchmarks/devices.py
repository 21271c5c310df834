"""The processor or GPU under test: its name and its clock."""

import platform
import re
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import numpy as np

Call = Callable[[], object]


def array_module(gpu: bool) -> ModuleType:
    """Give CuPy or NumPy."""
    if not gpu:
        return np
    import cupy

    return cupy


def device_name(gpu: bool) -> str:
    """Name the device. Without a working GPU, raise whatever CuPy does."""
    if gpu:
        return array_module(gpu).cuda.runtime.getDeviceProperties(0)["name"].decode()
    cpuinfo = Path("/proc/cpuinfo")
    facts = (
        dict(re.findall(r"^(.+?)\s*: (.+)", cpuinfo.read_text(), re.M)) if cpuinfo.exists() else {}
    )
    if not facts.keys() >= {"model name", "cpu family", "model"}:
        return platform.processor() or platform.machine()
    # A virtual machine's name may not say which generation it is.
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"


def median_seconds(call: Call, gpu: bool, budget: float) -> float:
    """Repeat a call for about `budget` seconds, and give its median time.

    The first call only warms the caches, unless it is so slow that there is no second.
    """
    clock = _cuda_seconds if gpu else _wall_seconds
    start = time.perf_counter()
    times = [clock(call)]
    while time.perf_counter() - start < (budget if len(times) > 3 else 4 * budget):
        times.append(clock(call))
    return float(np.median(times[1:] or times))


def _wall_seconds(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _cuda_seconds(call: Call) -> float:
    # CuPy and PyTorch both default to the device's null stream, so these events time either.
    cuda = array_module(gpu=True).cuda
    start, end = cuda.Event(), cuda.Event()
    start.record()
    call()
    end.record()
    end.synchronize()
    return cuda.get_elapsed_time(start, end) / 1000
