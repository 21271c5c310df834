"""Single layers against every peer."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks import targets
from benchmarks.contenders import ADAPTER, NETWORK_PEERS, OURS
from benchmarks.report import Table, milliseconds, quotient
from benchmarks.run import Row, Run
from benchmarks.sections import tables
from benchmarks.workloads import Workload, load


def layers(run: Run) -> Iterator[Table]:
    """Time the layers that the targets are set on, and some for every other operator."""
    rows = run.compare("layers", load("core", "families"), rivals=(*NETWORK_PEERS, ADAPTER))
    if not rows:
        return
    yield from tables.times_by_mode("layers", "Layers", rows, run.rate)
    if adapted := [row for row in rows if ADAPTER in row.seconds]:
        yield adapter(adapted)
    if (table := penalty_without_peers(rows)).rows:
        yield table
    yield from tables.summaries("", rows, with_targets=True)


def channels_last(run: Run) -> Iterator[Table]:
    """Time layers as a network runs them: channels-last in and out, with packed weights."""
    if rows := run.compare("channels-last", as_in_a_network(load("core")), ("forward",)):
        title = "Layers, channels-last in and out, with packed weights"
        yield tables.times("channels-last", title, rows, run.rate)
        yield from tables.summaries("channels-last-", rows, with_targets=True)


def cliffs(run: Run) -> Iterator[Table]:
    """Time awkward layers of other networks, to show where a fast path ends."""
    rows = run.compare("cliffs", load("cliffs"), ("forward", "train"))
    yield from tables.times_by_mode("cliffs", "Other networks' layers", rows, None)
    yield from tables.summaries("cliffs-", rows, with_targets=False)


def as_in_a_network(workloads: list[Workload]) -> list[Workload]:
    """Make channels-last rows of the layers that PyTorch has in that format."""
    return [
        replace(layer, family=f"channels_last_{layer.family}", memory_format="channels_last")
        for layer in workloads
        if not layer.is_detection
    ]


def adapter(rows: list[Row]) -> Table:
    """Tabulate the time on tensors beside that on arrays."""
    body = []
    for row in rows:
        arrays, tensors = row.seconds.get(OURS), row.seconds[ADAPTER]
        cost = tables.beside(quotient(tensors, arrays), targets.ADAPTER_OVER_ARRAYS, ceiling=True)
        body.append([row.workload.name, row.mode, *map(milliseconds, (arrays, tensors)), cost])
    header = ["Row", "Mode", OURS, ADAPTER, "Ratio"]
    return Table("adapter", tables.targeted("The PyTorch adapter, in ms"), header, body, labels=2)


def penalty_without_peers(rows: list[Row]) -> Table:
    """Tabulate our second derivatives beside our first, where torchvision has none."""
    train = {row.workload: row.seconds.get(OURS) for row in rows if row.mode == "train"}
    means = tables.family_means(
        (row for row in rows if row.mode == "penalty" and row.workload.is_detection),
        lambda row: quotient(row.seconds.get(OURS), train.get(row.workload)),
    )
    body = [
        [family, tables.beside(ratio, targets.PENALTY_OVER_TRAIN, ceiling=True)]
        for (family, _), ratio in means.items()
    ]
    title = tables.targeted("Second derivatives that no peer has")
    return Table("penalty-alone", title, ["Family", "Our penalty / our train"], body)
