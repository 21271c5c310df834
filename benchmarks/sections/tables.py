"""Tables that set cupyops beside its peers."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from statistics import geometric_mean

from benchmarks import targets
from benchmarks.arena import Problem
from benchmarks.contenders import OURS, PEERS, PYTORCH, SCIPY
from benchmarks.floor import Work
from benchmarks.report import MISSING, Judged, Table, Text, factor, figure, quotient
from benchmarks.run import Row
from benchmarks.workloads import MODES, Workload

Means = dict[tuple[str, str], float]  # by family and mode


def times(
    region: str,
    title: str,
    rows: list[Row],
    rate: Work | None = None,
    unit: str = "ms",
    baseline: str = PYTORCH,
) -> Table:
    """Tabulate every contender's time, and the floor if the machine's `rate` is given."""
    scale = {"ms": 1e3, "µs": 1e6}[unit]
    peers = [name for name in PEERS if any(name in row.seconds for row in rows)]
    header = ["Row", OURS, *peers]
    versus = {PYTORCH: "vs PyTorch", SCIPY: "vs SciPy"}[baseline]
    header += [versus] * (baseline in peers) + ["vs fastest"] * (peers not in ([], [baseline]))
    header += ["Floor", "Set by", "Floor / ours"] * (rate is not None)

    def cells(row: Row) -> dict[str, str]:
        found = {name: figure(row.seconds.get(name), scale) for name in (OURS, *peers)}
        found["Row"] = row.workload.name
        found[versus] = factor(row.speedup(baseline))
        found["vs fastest"] = factor(row.speedup(row.fastest_peer))
        return found | floor_cells(row, rate, scale)

    body = [[found.get(column, MISSING) for column in header] for found in map(cells, rows)]
    return Table(region, f"{title}, in {unit}", header, body)


def floor_cells(row: Row, rate: Work | None, scale: float) -> dict[str, str]:
    """Give a row's floor, what sets it and its share of our time, by their headings."""
    if not rate or "nms" in row.workload.op:  # its work depends on the boxes
        return {}
    floor = row.work.floor(rate)
    share = quotient(floor, row.seconds.get(OURS))
    return {
        "Floor": figure(floor, scale),
        "Set by": row.work.limit(rate),
        "Floor / ours": f"{share:.0%}" if share else MISSING,
    }


def times_by_mode(prefix: str, title: str, rows: list[Row], rate: Work | None) -> list[Table]:
    """Make one table of `times` for each mode that was run."""
    by_mode = {mode: [row for row in rows if row.mode == mode] for mode in MODES}
    return [
        times(f"{prefix}-{mode}", f"{title}, {mode}", some, rate)
        for mode, some in by_mode.items()
        if some
    ]


def family_means(rows: Iterable[Row], ratio: Callable[[Row], float | None]) -> Means:
    """Take the geometric mean of a ratio over each family's rows, mode by mode."""
    ratios = defaultdict(list)
    for row in rows:
        if value := ratio(row):
            ratios[row.workload.family, row.mode].append(value)
    return {key: geometric_mean(values) for key, values in ratios.items()}


def speedups(rows: list[Row]) -> tuple[Means, Means]:
    """Give the families' means against PyTorch, and against each row's fastest peer."""
    return (
        family_means(rows, lambda row: row.speedup(PYTORCH)),
        family_means(rows, lambda row: row.speedup(row.fastest_peer)),
    )


def families(region: str, rows: list[Row], *, with_targets: bool) -> Table:
    """Tabulate `speedups`, one family to a line."""
    versus = zip(
        ("PyTorch", "fastest"),
        speedups(rows),
        (targets.AGAINST_PYTORCH, targets.AGAINST_FASTEST_PEER),
        strict=True,
    )
    names = list(dict.fromkeys(row.workload.family for row in rows if row.fastest_peer))
    columns = {"Family": names}
    for peer, means, goals in versus:
        for mode in (mode for mode in MODES if any(m == mode for _, m in means)):
            columns[f"vs {peer}: {mode}"] = [
                beside(means.get((name, mode)), with_targets and goals.get(name, {}).get(mode))
                for name in names
            ]
    title = "The peer's time over ours, geometric mean"
    body = [list(cells) for cells in zip(*columns.values(), strict=True)]
    return Table(region, targeted(title) if with_targets else title, list(columns), body)


def _least(workload: Workload) -> float:
    exceptions = targets.WORST_ROW_OF
    return exceptions.get(workload.name) or exceptions.get(workload.family) or targets.WORST_ROW


def losses(
    region: str, rows: list[Row], target: Callable[[Workload], float | None] = _least
) -> Table:
    """List the rows on which a peer is faster, the worst first."""
    ratios = [(row.speedup(row.fastest_peer), row) for row in rows]
    lost = sorted((pair for pair in ratios if pair[0] and pair[0] < 1), key=lambda pair: pair[0])
    body = [
        [row.workload.name, row.mode, row.fastest_peer, beside(ratio, target(row.workload))]
        for ratio, row in lost
    ]
    header = ["Row", "Mode", "Fastest peer", "Its time / ours"]
    return Table(region, targeted("Rows that we lose"), header, body, labels=3)


def summaries(prefix: str, rows: list[Row], *, with_targets: bool) -> list[Table]:
    """Give the families' means and the losses, if any peer ran."""
    if not any(row.fastest_peer for row in rows):
        return []
    return [
        families(f"{prefix}families", rows, with_targets=with_targets),
        losses(f"{prefix}losses", rows),
    ]


def problems(found: list[Problem]) -> Table:
    """List the entries that failed, or gave a wrong result."""
    header = ["Contender", "Row", "Mode", "Reason"]
    return Table("problems", "Not timed", header, [*map(list, found)], labels=4)


def beside(ratio: float | None, target: float | None, *, ceiling: bool = False) -> Text:
    """Write a ratio with its target, if it has one, and flag a miss."""
    if ratio is None or not target:
        return factor(ratio)
    missed = ratio > target if ceiling else ratio < target
    return Judged(factor(ratio), f"{'≤' * ceiling}{target:g}{', missed' * missed}")


def targeted(title: str) -> Judged:
    """Title a table whose figures stand `beside` their targets."""
    return Judged(title, "targets in brackets")
