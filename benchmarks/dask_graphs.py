"""Time a Dask graph of `conv3d` beside `map_overlap`'s: ``python -m benchmarks.dask_graphs``.

Nothing is computed. `build` is the call. `optimise` makes, culls and fuses the tasks, and `order`
ranks them, as `compute` does before it runs any. Times are of the processor, and the least of some
runs. Memory is the peak of a further, traced run of the first two steps.
"""

import argparse
import gc
import time
import tracemalloc
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.order import order

import cupyops
import cupyops.dask

CHUNK = 64
WEIGHT = np.ones((1, 1, 3, 3, 3), np.float32)

Build = Callable[[da.Array], da.Array]
CONTENDERS: dict[str, Build] = {
    "cupyops.dask.conv3d": partial(cupyops.dask.conv3d, weight=WEIGHT, padding=1),
    "map_overlap": lambda x: x.map_overlap(
        partial(cupyops.conv3d, weight=WEIGHT, padding=1), (0, 1, 1, 1), "none", meta=x
    ),
}


def optimised(y: da.Array) -> dict[Any, Any]:
    """Give the tasks that a scheduler would get."""
    return dict(y.__dask_optimize__(y.__dask_graph__(), y.__dask_keys__()))


def seconds(build: Build, x: da.Array) -> list[float]:
    """Time each of the three steps."""
    gc.collect()
    value, times = x, []
    for step in build, optimised, order:
        start = time.process_time()
        value = step(value)
        times.append(time.process_time() - start)
    return times


def size(build: Build, x: da.Array) -> tuple[float, float]:
    """Give the peak megabytes, and the tasks for each chunk, counting the one that makes it."""
    tracemalloc.start()
    tasks = optimised(build(x))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6, len(tasks) / x.npartitions


def main(arguments: Sequence[str] | None = None) -> None:
    """Print a row for each contender."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=22, help="chunks along each axis (default: 22)")
    parser.add_argument("--runs", type=int, default=3, help="default: 3")
    options = parser.parse_args(arguments)
    if min(options.side, options.runs) < 1:
        parser.error("expected a positive --side and --runs")
    x = da.ones((1, *[options.side * CHUNK] * 3), chunks=CHUNK, dtype=np.float32)
    print(f"{x.npartitions:,} chunks, Dask {dask.__version__}")
    print(
        f"{'':20}",
        *(f"{head:>12}" for head in ("build, s", "optimise, s", "order, s", "MB", "tasks/chunk")),
    )
    for name, build in CONTENDERS.items():
        times = np.min([seconds(build, x) for _ in range(options.runs)], axis=0)
        print(f"{name:20}", *(f"{t:12.3f}" for t in times), *(f"{n:12.1f}" for n in size(build, x)))


if __name__ == "__main__":
    main()
