"""The whole picture in one table, for the README and the manual.

It is read from a page's rows, so sections that were timed in separate runs appear together.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.report import MISSING, Table, factor, read_factor, read_region
from benchmarks.workloads import MODES, Workload, load

_HEADER = ["Workload", *map(str.capitalize, MODES), "Worst row"]


class Result(NamedTuple):
    """The fastest peer's time over ours on one row, and PyTorch's."""

    workload: Workload
    mode: str
    fastest: float
    pytorch: float | None


def brief(page: Path) -> Table:
    """Give each family of layers a line, and each of the other suites one."""
    lines = [("Whole networks", result) for result in _networks(page)]
    lines += [(result.workload.family, result) for result in _layers(page)]
    lines += [("Awkward layers", result) for result in _layers(page, "cliffs")]
    lines += [("Scientific arrays", result) for result in _read(page, "scientific")]
    rows = [[name, *_cells(results)] for name, results in _grouped(lines).items()]
    return Table("overview", _title(page), _HEADER, rows)


def detailed(page: Path) -> Table:
    """Give each network and each family a line, with the mean against PyTorch alone."""
    lines = [
        (f"{result.workload.source}, {'×'.join(map(str, result.workload.input))}", result)
        for result in _networks(page)
    ]
    lines += [(result.workload.family, result) for result in _layers(page)]
    lines += [(f"{r.workload.family}, channels-last", r) for r in _read(page, "channels-last")]
    lines += [("Awkward layers", result) for result in _layers(page, "cliffs")]
    lines += [(f"{r.workload.family}, scientific", r) for r in _read(page, "scientific")]
    rows = [
        [name, *_cells(results), _mean([result.pytorch for result in results if result.pytorch])]
        for name, results in _grouped(lines).items()
    ]
    return Table("overview", _title(page), [*_HEADER, "Against PyTorch"], rows)


def _networks(page: Path) -> list[Result]:
    return [*_read(page, "networks", None), *_read(page, "other-networks", None)]


def _layers(page: Path, prefix: str = "layers") -> list[Result]:
    return [result for mode in MODES for result in _read(page, f"{prefix}-{mode}", mode)]


def _read(page: Path, region: str, mode: str | None = "forward") -> Iterator[Result]:
    """Read the rows that a peer ran. With no mode, each has its own, as a network does."""
    suites = "core", "families", "cliffs", "scientific", "networks"
    workloads = {workload.name: workload for workload in load(*suites)}
    for row in read_region(page, region):
        workload, pytorch = workloads[row["Row"]], read_factor(row.get("vs PyTorch", MISSING))
        if fastest := read_factor(row.get("vs fastest", MISSING)) or pytorch:
            yield Result(workload, mode or workload.modes[0], fastest, pytorch)


def _grouped(lines: Iterable[tuple[str, Result]]) -> dict[str, list[Result]]:
    groups = defaultdict(list)
    for name, result in lines:
        groups[name].append(result)
    return groups


def _cells(results: list[Result]) -> list[str]:
    means = [_mean([r.fastest for r in results if r.mode == mode]) for mode in MODES]
    return [*means, factor(min(result.fastest for result in results))]


def _mean(ratios: list[float]) -> str:
    return factor(geometric_mean(ratios) if ratios else None)


def _title(page: Path) -> str:
    machine = {row["Part"]: row["Value"] for row in read_region(page, "machine")}
    return (
        "The fastest peer's time over ours, geometric mean, "
        f"on {machine['Threads']} threads of {machine['Device']}"
    )
