"""The least time that a workload's memory traffic and plain arithmetic need on this machine."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cupyops
from benchmarks.devices import Call, array_module, median_seconds
from benchmarks.workloads import Workload
from benchmarks.workloads.operands import operands

# Passes over the product: forward; two gradients more; one gradient and its own two.
_PASSES = {"forward": 1, "train": 3, "penalty": 4}


class Work(NamedTuple):
    """Bytes moved and floating-point operations, in one call or in one second."""

    bytes: float
    flops: float

    def floor(self, rate: "Work") -> float:
        """Give the seconds that the scarcer of the two takes."""
        return max(self.bytes / rate.bytes, self.flops / rate.flops)

    def limit(self, rate: "Work") -> str:
        """Name the scarcer of the two."""
        return "memory" if self.bytes / rate.bytes > self.flops / rate.flops else "FMA"


def count_work(workload: Workload, mode: str, shapes: list[tuple[int, ...]]) -> Work:
    """Count each operand read once, each result written once, and the FMAs of direct methods.

    `shapes` are those of the results, the output's first. Data that stays in cache, and Winograd's
    shorter arithmetic, can therefore beat the floor.
    """
    arrays = operands(workload)
    output = math.prod(shapes[0])
    elements = sum(map(math.prod, shapes)) + (0 if mode == "forward" else output)
    itemsize = next(iter(arrays.values())).itemsize
    traffic = itemsize * elements + sum(array.nbytes for array in arrays.values())
    if workload.is_attention:
        levels = workload.params["spatial_shapes"]
        fmas = output * len(levels) * workload.points * 2 ** len(levels[0])
        return Work(traffic, 2 * fmas * _PASSES[mode])
    if not workload.weight:
        return Work(traffic, 0)
    dense_side = math.prod(workload.input) if "transpose" in workload.op else output
    fmas = dense_side * math.prod(workload.weight[1:])
    if workload.offset_groups:
        samples = output // workload.weight[0] * workload.input[1] * math.prod(workload.weight[2:])
        fmas += samples * 2 ** len(workload.size)
    return Work(traffic, 2 * fmas * _PASSES[mode])


def measure_rate(gpu: bool, threads: int, rounds: int, budget: float) -> Work:
    """Time a copy too large for any cache, and the fastest float32 matrix product at hand."""
    xp = array_module(gpu)

    def best_seconds(call: Call) -> float:
        return min(median_seconds(call, gpu, budget) for _ in range(rounds))

    source, target = xp.ones((2, 2**27 if gpu else 2**25), xp.float32)
    if gpu:
        copy_seconds = best_seconds(lambda: xp.copyto(target, source))
    else:
        parts = xp.array_split(target, threads), xp.array_split(source, threads)
        with ThreadPoolExecutor(threads) as pool:
            copy_seconds = best_seconds(lambda: list(pool.map(xp.copyto, *parts)))

    # BLAS may lack the widest vectors. Ours goes first, since BLAS's idle threads spin.
    x, weight = xp.ones((8, 256, 960), xp.float32), xp.ones((256, 256, 1), xp.float32)
    ours = 2 * x.size * len(weight) / best_seconds(lambda: cupyops.conv1d(x, weight))
    side = 8192 if gpu else 1536
    a, b, product = xp.ones((3, side, side), xp.float32)
    blas = 2 * side**3 / best_seconds(lambda: xp.matmul(a, b, out=product))
    return Work(2 * source.nbytes / copy_seconds, max(ours, blas))
