"""The counts, as tables."""

import statistics
from collections.abc import Mapping, Sequence

from benchmarks.counts.gate import HOT_SHARE, Summary, cost_of
from benchmarks.counts.measures import Kernel, Measures
from benchmarks.counts.python_time import TARGET, YARDSTICK, Timing
from benchmarks.counts.rows import MODES, Row
from benchmarks.report import MISSING, Table, factor, figure

KERNEL_HEADER = [
    "Registers",
    "Occupancy",
    "Sectors (k)",
    "Sector use",
    "Bank conflicts",
    "Sectors by data",
    "Their use",
    "Conflicts by data",
    "Atomics (k)",
]


def rows_table(results: Sequence[Measures], timings: Mapping[Row, Timing]) -> Table:
    """List each call's launches, memory and time in Python."""
    header = ["Row", "Format", "Mode", "Our kernels", "CuPy's", "cuBLAS", "Temporary (MB)"]
    lines = [
        [
            *_names(row),
            *map(str, (len(kernels), routines, products)),
            _megabytes(temporary),
            _microseconds(timings[row].seconds),
        ]
        for row, kernels, routines, products, temporary in results
    ]
    return Table("gpu-calls", "Each call", [*header, "Python (µs)"], lines, labels=3)


def python_table(timings: Mapping[Row, Timing]) -> Table:
    """Hold each call's time in Python against the yardstick's."""
    header = ["Row", "Format", "Mode", "Python (µs)", f"{YARDSTICK} on the CPU (µs)", "Ratio"]
    lines = [
        [*_names(row), *map(_microseconds, timing), factor(timing.ratio)]
        for row, timing in timings.items()
    ]
    mean = factor(statistics.geometric_mean(timing.ratio for timing in timings.values()))
    lines.append(["Geometric mean", *[""] * 4, mean])
    title = f"Time in Python, with a CuPy that does no work (the mean's target is {TARGET}×)"
    return Table("gpu-python", title, header, lines, labels=3)


def kernels_table(summaries: Sequence[Summary]) -> Table:
    """List each kernel in each row."""
    lines = [
        [*_names(row), summary.name, *_figures(kernels)]
        for summary in summaries
        for row, kernels in summary.launches.items()
    ]
    header = ["Row", "Format", "Mode", "Kernel", *KERNEL_HEADER]
    return Table("gpu-kernels", "Each kernel", header, sorted(lines), labels=4)


def sites_table(result: Measures, kernel: Kernel) -> Table:
    """List the instructions of one launch, the costliest first."""
    header = ["Place", "Access", "Memory", "By data", "Bytes", "Requests (k)", "Lanes"]
    header += ["Sectors or wavefronts (k)", "Sector use", "Bank conflicts"]
    lines = [
        [
            site.place,
            site.access,
            site.memory,
            "yes" if site.depends_on_data else "",
            str(site.width),
            _thousands(site.requests),
            f"{site.lanes / site.requests:.1f}",
            _thousands(site.cost.spent),
            MISSING if site.is_shared else _percent(site.cost.use),
            _fold(site.cost.conflicts) if site.is_shared else MISSING,
        ]
        for site in sorted(kernel.sites, key=lambda site: (site.is_shared, -site.cost.spent))
    ]
    return Table("gpu-sites", f"{kernel.name} in {' '.join(_names(result.row))}", header, lines, 4)


def gate_table(summaries: Sequence[Summary]) -> Table:
    """List each hot kernel over its family's rows, with the verdict."""
    header = ["Family", "Format", "Kernel", "Verdict", "Worst row", "Its use", *KERNEL_HEADER]
    lines = []
    for summary in summaries:
        if summary.is_hot:
            use, row = summary.worst or (None, None)
            worst = [f"{row.workload.name} {row.mode}" if row else MISSING, _percent(use)]
            verdict = "passes" if summary.passes else "FAILS"
            lines.append([*summary[:3], verdict, *worst, *_figures(summary.kernels)])
    title = f"The kernels with at least {HOT_SHARE:.0%} of some row's sectors"
    return Table("gpu-gate", title, header, sorted(lines), labels=5)


def families_table(results: Sequence[Measures], summaries: Sequence[Summary]) -> Table:
    """Sum up each family in each format. Its kernels' figures are those of the worst hot one."""
    header = ["Family", "Format", "Launches, forward", "Train", "Temporary (MB)", "Registers"]
    header += ["Occupancy", "Sector use", "Bank conflicts", "Sectors by data", "Atomics (k)"]
    families: dict[tuple[str, str], list[Measures]] = {}
    for result in results:
        families.setdefault((result.row.workload.family, result.row.format), []).append(result)
    lines = []
    for key, calls in families.items():
        hot = [s.kernels for s in summaries if s.is_hot and (s.family, s.format) == key]
        uses = [cost_of(kernels).use for kernels in hot]
        conflicts = [cost_of(kernels, shared=True).conflicts for kernels in hot]
        figures = [
            *(_span([call.launches for call in calls if call.row.mode == mode]) for mode in MODES),
            _megabytes(max(call.temporary_bytes for call in calls)),
            *_resources([kernel for kernels in hot for kernel in kernels]),
            _percent(min(filter(None, uses), default=None)),
            _fold(max(filter(None, conflicts), default=None)),
            _share_by_data([kernel for call in calls for kernel in call.kernels]),
            _thousands(max(sum(kernel.atomics for kernel in call.kernels) for call in calls)),
        ]
        lines.append([*key, *figures])
    title = "Counts for each family's worst row or hot kernel, from `make bench-gpu-counts`"
    return Table("gpu-counts", title, header, lines, labels=2)


def _figures(kernels: Sequence[Kernel]) -> list[str]:
    return [
        *_resources(kernels),
        _thousands(sum(kernel.sectors for kernel in kernels)),
        _percent(cost_of(kernels).use),
        _fold(cost_of(kernels, shared=True).conflicts),
        _share_by_data(kernels),
        _percent(cost_of(kernels, by_data=True).use),
        _fold(cost_of(kernels, shared=True, by_data=True).conflicts),
        _thousands(sum(kernel.atomics for kernel in kernels)),
    ]


def _resources(kernels: Sequence[Kernel]) -> list[str]:
    return [
        str(max((kernel.registers for kernel in kernels), default=MISSING)),
        _percent(min((kernel.occupancy for kernel in kernels), default=None)),
    ]


def _share_by_data(kernels: Sequence[Kernel]) -> str:
    sectors = cost_of(kernels, by_data=True).spent
    return _percent(sectors / sum(kernel.sectors for kernel in kernels) if sectors else None)


def _span(counts: Sequence[int]) -> str:
    return "–".join(map(str, sorted({min(counts), max(counts)}))) if counts else MISSING


def _microseconds(seconds: float) -> str:
    return figure(seconds, 1e6)


def _names(row: Row) -> list[str]:
    return [row.workload.name, row.format, row.mode]


def _percent(share: float | None) -> str:
    return MISSING if share is None else f"{share:.0%}"


def _fold(factor: float | None) -> str:
    return MISSING if factor is None else f"{factor:.2f}×"


def _thousands(count: float) -> str:
    return figure(count, 1e-3) if count else "0"


def _megabytes(size: float) -> str:
    return f"{size / 1e6:.1f}"
