"""Whole networks against every peer."""

from collections.abc import Iterator

from benchmarks.report import Table
from benchmarks.run import Run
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
