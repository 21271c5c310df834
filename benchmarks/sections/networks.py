"""Whole networks against every peer."""

from collections.abc import Iterator

from benchmarks.contenders import OURS
from benchmarks.report import Table, factor, milliseconds
from benchmarks.run import Row, Run
from benchmarks.sections import tables
from benchmarks.workloads import load

_TITLES = {"networks": "Whole networks", "other_networks": "Other networks"}


def networks(run: Run) -> Iterator[Table]:
    """Time the networks that the targets are set on, and others to show that the gains hold."""
    found = {}
    for family, title in _TITLES.items():
        found[family] = run.compare(family, [w for w in load("networks") if w.family == family])
        if found[family]:
            yield tables.times(family.replace("_", "-"), title, found[family])
    rows = [row for some in found.values() for row in some]
    yield from tables.summaries("networks-", rows, with_targets=True)
    if headline := [row for row in found["networks"] if row.fastest_peer]:
        yield _headline(headline)


def _headline(rows: list[Row]) -> Table:
    body = [
        [
            row.workload.source,
            "×".join(map(str, row.workload.input)),
            row.mode,
            row.fastest_peer,
            milliseconds(row.seconds[row.fastest_peer]),
            milliseconds(row.seconds.get(OURS)),
            factor(row.speedup(row.fastest_peer)),
        ]
        for row in rows
    ]
    header = ["Network", "Input", "Mode", "Fastest peer", "Its ms", "Our ms", "Ratio"]
    return Table("headline-networks", "Whole networks", header, body, labels=4)
