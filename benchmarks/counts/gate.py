"""What the hot kernels are held to."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from benchmarks.counts.measures import Cost, Kernel, Measures
from benchmarks.counts.rows import Row

# A kernel is hot in a family and format if it touches this share of the sectors of any row there.
HOT_SHARE = 0.1
LEAST_USE = 0.8
MOST_CONFLICTS = 1.25


class Summary(NamedTuple):
    """A kernel's launches in each of a family's rows in one format."""

    family: str
    format: str
    name: str
    launches: dict[Row, list[Kernel]]
    is_hot: bool

    @property
    def kernels(self) -> list[Kernel]:
        """All the launches."""
        return [kernel for kernels in self.launches.values() for kernel in kernels]

    @property
    def worst(self) -> tuple[float, Row] | None:
        """The least use of sectors in any row, and that row."""
        uses = [(cost_of(kernels).use, row) for row, kernels in self.launches.items()]
        return min((pair for pair in uses if pair[0]), key=lambda pair: pair[0], default=None)

    @property
    def passes(self) -> bool:
        """Whether it is cold, or its accesses that do not depend on data are within the bounds."""
        use, conflicts = cost_of(self.kernels).use, cost_of(self.kernels, shared=True).conflicts
        return not self.is_hot or ((use or 1) >= LEAST_USE and (conflicts or 1) <= MOST_CONFLICTS)


def cost_of(kernels: Iterable[Kernel], *, shared: bool = False, by_data: bool = False) -> Cost:
    """Add up one kind of access."""
    return Cost.total(kernel.cost(shared=shared, by_data=by_data) for kernel in kernels)


def summarize(results: Iterable[Measures]) -> list[Summary]:
    """Gather each kernel's launches by family and format."""
    groups: dict[tuple[str, str, str], dict[Row, list[Kernel]]] = defaultdict(dict)
    sectors = {}
    for row, kernels, *_ in results:
        sectors[row] = _sectors(kernels)
        for kernel in kernels:
            groups[row.workload.family, row.format, kernel.name].setdefault(row, []).append(kernel)
    return [
        Summary(*key, rows, any(_sectors(rows[row]) >= HOT_SHARE * sectors[row] for row in rows))
        for key, rows in groups.items()
    ]


def _sectors(kernels: list[Kernel]) -> float:
    return sum(kernel.sectors for kernel in kernels)
