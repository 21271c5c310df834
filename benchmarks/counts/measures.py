"""From a row's recordings to the figures of its kernels."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from benchmarks.counts.occupancy import occupancy
from benchmarks.counts.recording import Launch, record
from benchmarks.counts.rows import Row
from tests.cuda import nvrtc
from tests.cuda.host import counting


class Cost(NamedTuple):
    """Sectors or wavefronts: those spent, and the fewest that could serve the same requests."""

    spent: float = 0
    fewest: float = 0

    @classmethod
    def total(cls, costs: Iterable[Self]) -> Self:
        """Add costs up."""
        return cls(*map(sum, zip(*costs, strict=True)))

    @property
    def use(self) -> float | None:
        """The share of the sectors that was needed."""
        return self.fewest / self.spent if self.spent else None

    @property
    def conflicts(self) -> float | None:
        """The factor by which bank conflicts multiply the wavefronts."""
        return self.spent / self.fewest if self.spent else None


class Site(NamedTuple):
    """An instruction's counts, scaled from the sample to the whole grid."""

    place: str
    access: str
    memory: str
    width: int
    is_shared: bool
    depends_on_data: bool
    requests: float
    lanes: float
    cost: Cost


class Kernel(NamedTuple):
    """One launch of one of our kernels."""

    name: str
    registers: int
    occupancy: float
    sites: list[Site]

    def cost(self, *, shared: bool, by_data: bool) -> Cost:
        """Add up the sites of one kind."""
        kind = (shared, by_data)
        return Cost.total(s.cost for s in self.sites if (s.is_shared, s.depends_on_data) == kind)

    @property
    def sectors(self) -> float:
        """All that it touches, whatever decides the addresses."""
        return sum(site.cost.spent for site in self.sites if not site.is_shared)

    @property
    def atomics(self) -> float:
        """The atomic updates of all its threads."""
        return sum(site.lanes for site in self.sites if site.access == "atomic")


class Measures(NamedTuple):
    """What one call of a row asks of the GPU. `routines` are CuPy's, and `products` cuBLAS's."""

    row: Row
    kernels: list[Kernel]
    routines: int
    products: int
    temporary_bytes: int

    @property
    def launches(self) -> int:
        """Of all three kinds."""
        return len(self.kernels) + self.routines + self.products


def measure(row: Row, *, locate: bool = False) -> Measures:
    """Run a row on two sets of data, to see which addresses depend on them."""
    first = record(row)
    second = record(row, like=first)
    twins = zip(first.launches, second.launches, strict=True)
    kernels = [_kernel(launch, twin, locate) for launch, twin in twins]
    return Measures(row, kernels, first.routines, first.products, first.temporary_bytes)


def _kernel(launch: Launch, twin: Launch, locate: bool) -> Kernel:
    source, name, threads, counts = launch
    varying, scale = counting.varying(counts, twin.counts), counts.all_blocks / counts.blocks
    sites = [
        Site(
            " > ".join(counting.lines_of(source, site)) if locate else "",
            site.access,
            "shared" if site.is_shared else site.memory,
            site.width,
            site.is_shared,
            site in varying,
            scale * site.requests,
            scale * site.lanes,
            Cost(scale * site.spent, scale * site.fewest),
        )
        for site in counts.sites
    ]
    usage = nvrtc.compile_source(source, nvrtc.OPTIMISED)[name]
    return Kernel(
        name, usage.registers, occupancy(usage.registers, usage.shared_bytes, threads), sites
    )
