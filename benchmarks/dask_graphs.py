"""Time a Dask graph of `conv3d` beside `map_overlap`'s: ``python -m benchmarks.dask_graphs``.

Nothing is computed. `build` is the call. `optimise` makes, culls and fuses the tasks, and `order`
ranks them, as `compute` does before it runs any. Times are of the processor. Each contender has a
fresh process, and `MB` is how much that grows in the first two steps.
"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import dask
import dask.array as da
import numpy as np
import psutil
from dask.order import order

import cupyops
import cupyops.dask

CHUNK = 64
WEIGHT = np.ones((1, 1, 3, 3, 3), np.float32)

CONTENDERS: dict[str, Callable[[da.Array], da.Array]] = {
    "cupyops.dask.conv3d": partial(cupyops.dask.conv3d, weight=WEIGHT, padding=1),
    "map_overlap": lambda x: x.map_overlap(
        partial(cupyops.conv3d, weight=WEIGHT, padding=1), (0, 1, 1, 1), "none", meta=x
    ),
}


def measure(name: str, side: int) -> dict[str, float]:
    """Take a graph through the three steps. Its tasks include those that make the chunks."""
    x = da.ones((1, *[side * CHUNK] * 3), chunks=CHUNK, dtype=np.float32)
    CONTENDERS[name](x[:, :2, :2, :2])  # The first call imports what it needs.
    before, start = psutil.Process().memory_info().rss, time.process_time()
    y = CONTENDERS[name](x)
    built = time.process_time()
    tasks = dict(y.__dask_optimize__(y.__dask_graph__(), y.__dask_keys__()))
    optimised, after = time.process_time(), psutil.Process().memory_info().rss
    order(tasks)
    return {
        "build, s": built - start,
        "optimise, s": optimised - built,
        "order, s": time.process_time() - optimised,
        "MB": (after - before) / 1e6,
        "tasks/chunk": len(tasks) / x.npartitions,
    }


def main() -> None:
    """Print a column for each contender."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=22, help="chunks along each axis (default: 22)")
    side = parser.parse_args().side
    if side < 1:
        parser.error(f"expected a positive --side, got {side}")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        columns = list(pool.map(partial(measure, side=side), CONTENDERS))
    print(f"{side**3:,} chunks, Dask {dask.__version__}")
    print(" " * 12, *(f"{name:>20}" for name in CONTENDERS))
    for row in columns[0]:
        print(f"{row:12}", *(f"{column[row]:20.3f}" for column in columns))


if __name__ == "__main__":
    main()
