"""Count the GPU back end's launches, memory and traffic on the host. These are not speeds."""

import argparse
import functools
import multiprocessing
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.counts import gate, tables
from benchmarks.counts.measures import Measures, measure
from benchmarks.counts.python_time import HEADLINE, time_rows
from benchmarks.counts.rows import Row, select
from benchmarks.report import fill_regions

PAGE = Path(__file__).parents[2] / "docs" / "gpu-checks.md"
MOST_JOBS = 8  # Each may hold a gigabyte.


def main(arguments: Sequence[str] | None = None) -> int:
    """Print the tables, and give 1 if a hot kernel is out of bounds."""
    options = _parse(arguments)
    if options.python_time:
        print(tables.python_table(time_rows(select(options.rows or HEADLINE))).markdown())
        return 0
    rows = select(options.rows)
    timings = time_rows(rows)
    results = _measure_all(rows, options.jobs, locate=options.sites)
    summaries = gate.summarize(results)
    families = tables.families_table(results, summaries)
    shown = [tables.rows_table(results, timings), tables.kernels_table(summaries)]
    if options.sites:
        shown += [tables.sites_table(r, kernel) for r in results for kernel in r.kernels]
    if set(headline := select(HEADLINE)) <= set(rows):
        shown.append(tables.python_table({row: timings[row] for row in headline}))
    print("\n\n".join(t.markdown() for t in (*shown, families, tables.gate_table(summaries))))
    if options.write:
        fill_regions(options.write, [families], append=True)
    return int(not all(summary.passes for summary in summaries))


def _measure_all(rows: Sequence[Row], jobs: int, *, locate: bool) -> list[Measures]:
    """Count in other processes, which alone take the stand-in for CuPy."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as processes:
        return list(processes.map(functools.partial(measure, locate=locate), rows))


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.counts", description=__doc__)
    add = parser.add_argument
    example = "max_pool pool-vgg float32 channels_last train"
    add("--rows", default="", metavar="REGEX", help=f"search labels such as '{example}'")
    add("--sites", action="store_true", help="list each access in the source")
    add("--python-time", action="store_true", help="only time the Python, by default of six rows")
    add("--write", nargs="?", const=PAGE, type=Path, metavar="PAGE", help="fill a page's table")
    add("--jobs", type=int, default=min(os.cpu_count() or 1, MOST_JOBS), help="processes")
    options = parser.parse_args(arguments)
    if not select(options.rows):
        parser.error(f"no row matches {options.rows!r}")
    return options


if __name__ == "__main__":
    sys.exit(main())
