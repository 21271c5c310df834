"""Tables for a GPU, where PyTorch with TF32 is kept apart from PyTorch without it."""

from collections.abc import Iterator, Sequence

from benchmarks import targets
from benchmarks.contenders import COLUMNS, OURS, PYTORCH_PEERS, TF32_PEERS
from benchmarks.floor import Work
from benchmarks.report import MISSING, Table, factor, figure, quotient
from benchmarks.run import Row
from benchmarks.sections.tables import beside, family_means, floor_cells, losses, targeted
from benchmarks.workloads import MODES

# Each ratio is against whichever memory format was the faster.
_PEERS = {"strict": PYTORCH_PEERS, "TF32": TF32_PEERS}
_MICROSECONDS = 1e6


def comparison(
    prefix: str, title: str, rows: list[Row], rate: Work | None = None
) -> Iterator[Table]:
    """Give each mode's times, the families' means, the losses, and the dense methods' ratios."""
    for mode in _modes(rows):
        some = [row for row in rows if row.mode == mode]
        yield _times(f"{prefix}-{mode}", f"{title}, {mode}", some, rate)
    if any(_speedup(row, peer) for row in rows for peer in _PEERS):
        yield _families(f"{prefix}-families", title, rows)
        lost = losses(f"{prefix}-losses", rows, lambda workload: _goal(workload.family))
        yield lost._replace(title=f"{title}: rows that we lose to strict PyTorch")
    if both := [row for row in rows if row.speedup(COLUMNS)]:
        yield _dense_methods(f"{prefix}-methods", title, both)


def gain_from_graphs(region: str, title: str, eager: list[Row], graphed: list[Row]) -> Table:
    """Tabulate each contender's time without a graph over its time with one."""
    before = {row.workload.name: row.seconds for row in eager if row.mode == "forward"}
    names = _timed(graphed)

    def gains(row: Row) -> Iterator[str]:
        seconds = before.get(row.workload.name, {})
        return (factor(quotient(seconds.get(name), row.seconds.get(name))) for name in names)

    body = [[row.workload.name, *gains(row)] for row in graphed]
    return Table(region, f"{title}: time without a graph over time with one", ["Row", *names], body)


def _times(region: str, title: str, rows: list[Row], rate: Work | None) -> Table:
    names = _timed(rows)
    peers = [peer for peer in _PEERS if any(_speedup(row, peer) for row in rows)]
    header = ["Row", *names, *(f"vs {peer}" for peer in peers)]
    header += ["Floor", "Set by", "Floor / ours"] * (rate is not None)

    def cells(row: Row) -> dict[str, str]:
        found = {name: figure(row.seconds.get(name), _MICROSECONDS) for name in names}
        found |= {f"vs {peer}": factor(_speedup(row, peer)) for peer in peers}
        return {"Row": row.workload.name} | found | floor_cells(row, rate, _MICROSECONDS)

    body = [[found.get(column, MISSING) for column in header] for found in map(cells, rows)]
    widened = any(row.workload.boxes and row.workload.dtype == "float16" for row in rows)
    note = " (for boxes and sampling, the peer widens the map, as under autocast)" * widened
    return Table(region, f"{title}, in µs{note}", header, body)


def _families(region: str, title: str, rows: list[Row]) -> Table:
    """Tabulate the geometric means. The goals are set against strict PyTorch, and not a penalty."""
    means = {peer: family_means(rows, lambda row, p=peer: _speedup(row, p)) for peer in _PEERS}
    columns = [(p, mode) for p in _PEERS for mode in MODES if any(m == mode for _, m in means[p])]

    def cell(family: str, peer: str, mode: str) -> str:
        has_goal = peer == "strict" and mode != "penalty"
        return beside(means[peer].get((family, mode)), _goal(family) if has_goal else None)

    families = dict.fromkeys(family for found in means.values() for family, _ in found)
    body = [[family, *(cell(family, *column) for column in columns)] for family in families]
    header = ["Family", *(f"vs {peer}: {mode}" for peer, mode in columns)]
    title += ": PyTorch's time in its faster format over ours, geometric mean"
    return Table(region, targeted(title), header, body)


def _dense_methods(region: str, title: str, rows: list[Row]) -> Table:
    ratios = {(row.workload.name, row.mode): row.speedup(COLUMNS) for row in rows}
    names, modes = dict.fromkeys(name for name, _ in ratios), _modes(rows)
    body = [[name, *(factor(ratios.get((name, mode))) for mode in modes)] for name in names]
    title += ": the time with columns over that with the implicit product"
    return Table(region, title, ["Row", *modes], body)


def _speedup(row: Row, peer: str) -> float | None:
    return min(filter(None, map(row.speedup, _PEERS[peer])), default=None)


def _goal(family: str) -> float | None:
    return targets.ON_A_GPU.get(family.removeprefix("channels_last_"))


def _modes(rows: list[Row]) -> Sequence[str]:
    return [mode for mode in MODES if any(row.mode == mode for row in rows)]


def _timed(rows: list[Row]) -> Sequence[str]:
    names = (OURS, COLUMNS, *PYTORCH_PEERS, *TF32_PEERS)
    return [name for name in names if any(name in row.seconds for row in rows)]
