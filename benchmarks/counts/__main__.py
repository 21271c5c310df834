"""Count the GPU back end's launches, memory and traffic on the host. These are not speeds."""

import argparse
import sys
from collections.abc import Sequence

from benchmarks.counts import gate, tables
from benchmarks.counts.measures import measure
from benchmarks.counts.rows import select


def main(arguments: Sequence[str] | None = None) -> int:
    """Print the tables, and give 1 if a hot kernel is out of bounds."""
    parser = argparse.ArgumentParser("python -m benchmarks.counts", description=__doc__)
    parser.add_argument(
        "--rows",
        default="",
        metavar="REGEX",
        help="search labels such as 'max_pool pool-vgg float32 channels_last train'",
    )
    parser.add_argument("--sites", action="store_true", help="list each access in the source")
    options = parser.parse_args(arguments)
    if not (rows := select(options.rows)):
        parser.error(f"no row matches {options.rows!r}")
    results = [measure(row, locate=options.sites) for row in rows]
    summaries = gate.summarize(results)
    shown = [tables.rows_table(results), tables.kernels_table(summaries)]
    if options.sites:
        shown += [tables.sites_table(r, kernel) for r in results for kernel in r.kernels]
    shown.append(tables.gate_table(summaries))
    print("\n\n".join(table.markdown() for table in shown))
    return int(not all(summary.passes for summary in summaries))


if __name__ == "__main__":
    sys.exit(main())
