"""Checks of work that is captured in a CUDA graph."""

from dataclasses import replace

import numpy as np

import cupyops
from benchmarks.contenders.ours import Cupyops, Float64Reference
from benchmarks.workloads.operands import operands
from tests.operators.checks import ERROR_BOUND


class NewImages:
    """Makes a contender keep its input, so that a test can change that in place."""

    def put(self, array, name):
        placed = super().put(array, name)
        if name == "input":
            self.images = placed
        return placed


class Captured(NewImages, Cupyops): ...


class Expected(NewImages, Float64Reference): ...


def blank_out(rehearsal):
    """Zero the operands, and return a function that restores them on the current stream."""
    arrays = [*rehearsal.arrays.values(), *(v.array for v in rehearsal.operands.values())]
    copies = [array.copy() for array in arrays]
    for array in arrays:
        array.fill(0)
    rehearsal.device.xp.cuda.Device().synchronize()

    def restore():
        for array, copy in zip(arrays, copies, strict=True):
            array[...] = copy

    return restore


def assert_network_replays(workload, gpu, launches):
    """Capture inference, with packed weights and epilogues, and launch it on other images."""
    workload, threads = replace(workload, graph=True), cupyops.get_num_threads()
    captured, expected = Captured(True, threads), Expected(False, threads)
    replay, compute = (each.prepare(workload, "forward") for each in (captured, expected))
    images = operands(workload)["input"]
    for launch in range(launches):
        images = -2 * images[..., ::-1]
        captured.images[...], expected.images[...] = gpu.put(images), images
        (logits,), (wanted,) = replay(), compute()
        assert logits.dtype == workload.dtype
        error = np.linalg.norm(gpu.get(logits) - wanted) / np.linalg.norm(wanted)
        assert error <= ERROR_BOUND[workload.dtype], f"launch {launch}"
