"""Look for cliffs: time random layers, and list those on which cupyops is far behind.

The peers are PyTorch or torchvision, and SciPy where it computes the same. All get the same view of
the input. A layer follows from its name, so `--families resizing --first 12 --count 1` times
resizing-12 again. The exit status is 1 if cupyops fails or disagrees with a peer.
"""

import argparse
import itertools
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing

import cupyops
from benchmarks import targets
from benchmarks.arena import Arena
from benchmarks.contenders import OURS, PYTORCH, SCIPY
from benchmarks.floor import Work
from benchmarks.options import count, pattern
from benchmarks.report import MISSING, Table, milliseconds
from benchmarks.run import Row, Run
from benchmarks.sections.tables import problems
from benchmarks.workloads import Workload
from benchmarks.workloads.drawing import FAMILIES, draw

_PEERS, _MODES = (PYTORCH, SCIPY), ("forward", "train")


def is_slow(row: Row, rate: Work) -> bool:
    """Say whether we are far behind a peer or the floor, and slower than any tiny call."""
    bounds = [targets.CLIFF_OVER_FLOOR * row.work.floor(rate)]
    if row.fastest_peer:
        bounds.append(targets.CLIFF_OVER_PEER * row.seconds[row.fastest_peer])
    least = targets.CLIFF_OVER_PEER * targets.TINY_CALL_MICROSECONDS / 1e6
    return row.seconds.get(OURS, 0) > max(min(bounds), least)


def confirmed(run: Run, rows: list[Row]) -> Iterator[Row]:
    """Time the slow rows again, at length: one short turn is often disturbed."""
    run.arena.rounds, run.arena.budget = 3, 0.05
    for row in rows:
        if is_slow(row, run.rate):
            yield from run.compare(row.workload.name, [row.workload], [row.mode], _PEERS)
        else:
            yield row


def describe(workload: Workload) -> str:
    """Write a layer as a call."""
    fields = {name: getattr(workload, name) for name in ("weight", "boxes", "points", "rotation")}
    options = {name: value for name, value in fields.items() if value} | workload.params
    words = [str(workload.input), workload.dtype, workload.layout]
    return f"{workload.op}({', '.join([*words, *(f'{k}={v}' for k, v in options.items())])})"


def tabulate(rows: list[Row], rate: Work) -> Table:
    """List the slow rows, the furthest behind a peer first."""
    slow = [row for row in rows if is_slow(row, rate)]
    body = []
    for row in sorted(slow, key=lambda row: row.speedup(row.fastest_peer) or float("inf")):
        labels = [row.workload.name, row.mode, describe(row.workload), row.fastest_peer or MISSING]
        times = row.seconds[OURS], row.seconds.get(row.fastest_peer), row.work.floor(rate)
        body.append([*labels, *map(milliseconds, times)])
    title = (
        f"Of {len(rows)} calls, those that took over {targets.CLIFF_OVER_PEER} times the fastest "
        f"peer's time or {targets.CLIFF_OVER_FLOOR} times the floor, in ms"
    )
    header = ["Layer", "Mode", "Call", "Fastest peer", OURS, "Peer", "Floor"]
    return Table("sweep", title, header, body, labels=4)


def layers(args: argparse.Namespace) -> Iterator[Workload]:
    """Draw from each family in turn, until the count or the time is up."""
    deadline = time.monotonic() + args.seconds
    numbers = itertools.islice(itertools.count(args.first), args.count)
    drawn = (draw(family, number) for number in numbers for family in args.families)
    return itertools.takewhile(lambda _: time.monotonic() < deadline, drawn)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the sweep."""
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    add = parser.add_argument
    add("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES), help="default: all")
    add("--peers", nargs="*", choices=_PEERS, default=_PEERS, help="default: both")
    add("--seconds", type=float, default=300, help="when to stop (default: %(default)s)")
    add("--first", type=count, default=1, help="the first layer's number, which is its seed")
    add("--count", type=count, help="the most layers from each family")
    add("--threads", type=count, default=cupyops.get_num_threads(), help="default: %(default)s")
    args = parser.parse_args(argv)

    with closing(Arena(gpu=False, rounds=1, budget=0.01)) as arena:
        run = Run(arena, args.threads, args.peers, _MODES, pattern(""), False, None)
        rate = run.rate
        rows = [row for one in layers(args) for row in run.compare(one.name, [one], _MODES, _PEERS)]
        rows = list(confirmed(run, rows))
    print(tabulate(rows, rate).markdown(), end="\n\n")
    print(problems([*dict.fromkeys(arena.problems)]).markdown())
    if any(problem.contender == OURS for problem in arena.problems):
        sys.exit("cupyops failed or gave a wrong result")


if __name__ == "__main__":
    main()
