"""The counts, as tables."""

from collections.abc import Sequence

from benchmarks.counts.gate import HOT_SHARE, Summary, cost_of
from benchmarks.counts.measures import Kernel, Measures
from benchmarks.counts.rows import Row
from benchmarks.report import MISSING, Table, figure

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


def rows_table(results: Sequence[Measures]) -> Table:
    """List each call's launches and memory."""
    header = ["Row", "Format", "Mode", "Our kernels", "CuPy's", "cuBLAS", "Temporary (MB)"]
    lines = [
        [*_names(row), *map(str, (len(kernels), routines, products)), _megabytes(temporary)]
        for row, kernels, routines, products, temporary in results
    ]
    return Table("gpu-calls", "Each call", header, lines, labels=3)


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


def _figures(kernels: Sequence[Kernel]) -> list[str]:
    sectors, by_data = sum(kernel.sectors for kernel in kernels), cost_of(kernels, by_data=True)
    return [
        str(max(kernel.registers for kernel in kernels)),
        _percent(min(kernel.occupancy for kernel in kernels)),
        _thousands(sectors),
        _percent(cost_of(kernels).use),
        _fold(cost_of(kernels, shared=True).conflicts),
        _percent(by_data.spent / sectors if by_data.spent else None),
        _percent(by_data.use),
        _fold(cost_of(kernels, shared=True, by_data=True).conflicts),
        _thousands(sum(kernel.atomics for kernel in kernels)),
    ]


def _names(row: Row) -> list[str]:
    return [row.workload.name, row.format, row.mode]


def _percent(share: float | None) -> str:
    return MISSING if share is None else f"{share:.0%}"


def _fold(factor: float | None) -> str:
    return MISSING if factor is None else f"{factor:.2f}×"


def _thousands(count: float) -> str:
    return figure(count, 1e-3) if count else "0"


def _megabytes(size: float) -> str:
    return figure(size, 1e-6) if size else "0"
