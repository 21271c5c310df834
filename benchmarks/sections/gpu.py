"""The sections on a GPU. Each has one dtype, and is small enough to be a command of its own."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from benchmarks.contenders import ADAPTER, COLUMNS, PYTORCH_PEERS, TF32_PEERS
from benchmarks.report import Table
from benchmarks.run import Run
from benchmarks.sections import gpu_tables, own
from benchmarks.sections.layers import adapter, as_in_a_network, penalty_without_peers
from benchmarks.workloads import Workload, load

Section = Callable[[Run], Iterator[Table]]

_RIVALS = (COLUMNS, *PYTORCH_PEERS, *TF32_PEERS)


def networks(run: Run, dtype: str, name: str) -> Iterator[Table]:
    """Time whole networks call by call, and their inference also as one CUDA graph."""
    family = name.replace("-", "_")
    workloads = _in_dtype([w for w in load("networks") if w.family == family], dtype)
    eager = run.compare(name, workloads, rivals=_RIVALS)
    captured = [replace(workload, graph=True) for workload in workloads]
    graphed = run.compare(f"{name} in graphs", captured, ("forward",), _RIVALS)
    title = _title(name, dtype)
    yield from gpu_tables.comparison(f"{name}-{dtype}", title, eager)
    yield from gpu_tables.comparison(f"{name}-graphs-{dtype}", f"{title}, as graphs", graphed)
    if graphed:
        yield gpu_tables.gain_from_graphs(f"{name}-gain-{dtype}", title, eager, graphed)


def layers(run: Run, dtype: str, name: str, suite: str) -> Iterator[Table]:
    """Time a suite of single layers, and the PyTorch adapter on those that it is for."""
    rows = run.compare(name, _in_dtype(load(suite), dtype), rivals=(*_RIVALS, ADAPTER))
    # The rate is that of float32, which tensor cores exceed.
    rate = run.rate if rows and dtype == "float32" else None
    yield from gpu_tables.comparison(f"{name}-{dtype}", _title(name, dtype), rows, rate)
    if adapted := [row for row in rows if ADAPTER in row.seconds]:
        yield adapter(adapted)._replace(
            region=f"{name}-{dtype}-adapter", title=f"The PyTorch adapter in {dtype}, in ms"
        )
    if (table := penalty_without_peers(rows)).rows:
        yield table._replace(region=f"{name}-{dtype}-penalty-alone")


def channels_last(run: Run, dtype: str) -> Iterator[Table]:
    """Time layers as a network runs them: channels-last in and out, with packed weights."""
    workloads = _in_dtype(as_in_a_network(load("core")), dtype)
    rows = run.compare("channels-last", workloads, ("forward",), _RIVALS)
    title = f"Channels-last layers in {dtype}"
    yield from gpu_tables.comparison(f"channels-last-{dtype}", title, rows)


def cliffs(run: Run, dtype: str) -> Iterator[Table]:
    """Time awkward layers of other networks, to show where a fast path ends."""
    rows = run.compare("cliffs", _in_dtype(load("cliffs"), dtype), ("forward", "train"), _RIVALS)
    title = f"Other networks' layers in {dtype}"
    yield from gpu_tables.comparison(f"cliffs-{dtype}", title, rows)


def _title(name: str, dtype: str) -> str:
    return f"{name.replace('-', ' ').capitalize()} in {dtype}"


def _in_dtype(workloads: list[Workload], dtype: str) -> list[Workload]:
    """Give the rows that make sense in a dtype. IoU and NMS have no data to narrow."""
    if dtype == "float32":
        return [workload for workload in workloads if workload.dtype == dtype]
    return [replace(w, dtype=dtype, only=_float16_modes(w)) for w in workloads if w.differentiable]


def _float16_modes(workload: Workload) -> tuple[str, ...]:
    # Without loss scaling, a network's gradients underflow float16, and a penalty's overflow it.
    possible = ("forward",) if workload.is_network else ("forward", "train")
    return tuple(mode for mode in workload.only if mode in possible)


def _for_each_dtype(sections: dict[str, Callable[..., Iterator[Table]]]) -> dict[str, Section]:
    return {
        name + suffix: partial(section, dtype=dtype)
        for name, section in sections.items()
        for suffix, dtype in (("", "float32"), ("-float16", "float16"))
    }


DEFAULT_SECTIONS = _for_each_dtype(
    {
        "networks": partial(networks, name="networks"),
        "other-networks": partial(networks, name="other-networks"),
        "layers": partial(layers, name="layers", suite="core"),
        "other-layers": partial(layers, name="other-layers", suite="families"),
        "channels-last": channels_last,
    }
)
SECTIONS = DEFAULT_SECTIONS | _for_each_dtype({"cliffs": cliffs}) | {"deform3d": own.deform3d}
