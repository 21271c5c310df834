"""Filters, zooms and warps of single large images and volumes, as in microscopy."""

from collections.abc import Iterator
from statistics import geometric_mean

from benchmarks import targets
from benchmarks.contenders import IMAGE_LIBRARIES, NETWORK_PEERS, SCIPY
from benchmarks.report import Table
from benchmarks.run import Row, Run
from benchmarks.sections import tables
from benchmarks.workloads import load


def scientific(run: Run) -> Iterator[Table]:
    """Time one-channel arrays. SciPy comes first, so that it judges the results."""
    rivals = (*IMAGE_LIBRARIES, *NETWORK_PEERS)
    if not (rows := run.compare("scientific", load("scientific"), ("forward",), rivals)):
        return
    yield tables.times("scientific", "Scientific arrays", rows, None, baseline=SCIPY)
    if any(row.speedup(row.fastest_peer) for row in rows):
        yield summary(rows)
        yield tables.losses("scientific-losses", rows, lambda _: targets.SCIENTIFIC_WORST_ROW)


def summary(rows: list[Row]) -> Table:
    """Tabulate the mean and the worst of all rows beside their targets, and then each family's."""
    goals = targets.SCIENTIFIC_MEAN, targets.SCIENTIFIC_WORST_ROW, None, targets.WORST_AGAINST_SCIPY
    body = [["all", *map(tables.beside, _means_and_worsts(rows), goals)]]
    for family in dict.fromkeys(row.workload.family for row in rows):
        ratios = _means_and_worsts([row for row in rows if row.workload.family == family])
        body.append([family, *(tables.beside(ratio, None) for ratio in ratios)])
    columns = [f"vs {peer}: {what}" for peer in ("fastest", "SciPy") for what in ("mean", "worst")]
    title = tables.targeted("The peer's time over ours, geometric mean and worst row")
    return Table("scientific-families", title, ["Family", *columns], body)


def _means_and_worsts(rows: list[Row]) -> Iterator[float | None]:
    for peers in ([row.fastest_peer for row in rows], [SCIPY] * len(rows)):
        ratios = list(filter(None, map(Row.speedup, rows, peers)))
        yield from (geometric_mean(ratios), min(ratios)) if ratios else (None, None)
