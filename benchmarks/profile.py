"""Show where cupyops spends its time and memory in one network, on the CPU.

A kernel's time includes its planning, its packing and the page faults in its results. Operators
that run on NumPy go by their nodes' names. Python's share is all the rest: checks, allocation, the
graph, and NumPy's own arithmetic on plain arrays. A shape marked * is not C-ordered. GFLOP/s counts
the arithmetic of direct convolution.
"""

import argparse
import math
import resource
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import cupyops
from benchmarks.contenders import Step
from benchmarks.contenders.ours import Cupyops
from benchmarks.options import count
from benchmarks.report import Table, figure, milliseconds
from benchmarks.worker import peak_during
from benchmarks.workloads import MEMORY_FORMATS, load
from cupyops import cpu
from cupyops.autograd.primitive import Primitive
from cupyops.cpu.convolution import repeats

# The places among a kernel's arguments of the array on the filters' side, and of the filters.
_REPEATED = "conv, repeated"
_PRODUCTS = {
    "conv": (-1, 1),
    "linear": (-1, 1),
    "conv_input_grad": (0, 1),
    "conv_weight_grad": (1, -1),
}


class Call(NamedTuple):
    """One call of a kernel or a node."""

    name: str
    shapes: str
    flops: int
    bytes: int
    seconds: float
    faults: float


class Trace(NamedTuple):
    """One run's calls, its seconds outside them, and all of its page faults."""

    calls: list[Call]
    python_seconds: float
    faults: int


class Recorder:
    """Times each kernel and each node that has none. One called by another counts as part of it."""

    def __init__(self) -> None:
        self._calls: list[Call] = []
        self._inside = False
        self._seconds_inside = 0.0  # in the calls, and in recording them

    def trace(self, step: Step) -> Trace:
        """Run a step once."""
        self._calls, self._seconds_inside = [], 0.0
        faults, start = _faults(), time.perf_counter()
        step()
        seconds = time.perf_counter() - start
        return Trace(self._calls, seconds - self._seconds_inside, _faults() - faults)

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Stand between the operators and their kernels, for the length of a ``with`` block."""
        nodes = _descendants(cupyops.FunctionNode)
        kernels = {node.kernel for node in nodes if hasattr(node, "kernel")}
        targets = [(cpu, kernel, kernel) for kernel in kernels if hasattr(cpu, kernel)]
        targets += [(repeats, "run", _REPEATED)]
        targets += [
            (node, "forward", node.__name__)
            for node in nodes
            if "forward" in vars(node) and not issubclass(node, Primitive)
        ]
        with ExitStack() as stack:
            for owner, attribute, name in targets:
                timed = self._timed(name, getattr(owner, attribute))
                stack.enter_context(patch.object(owner, attribute, timed))
            yield

    def _timed(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            if self._inside:
                return function(*arguments)
            entered, self._inside = time.perf_counter(), True
            faults, start = _faults(), time.perf_counter()
            results = function(*arguments)
            seconds, faults = time.perf_counter() - start, _faults() - faults
            self._calls.append(Call(name, *_describe(name, arguments, results), seconds, faults))
            self._inside = False
            self._seconds_inside += time.perf_counter() - entered
            return results

        return timed


def _descendants(base: type) -> set[type]:
    return {node for child in base.__subclasses__() for node in (child, *_descendants(child))}


def _faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def _describe(name: str, arguments: tuple[Any, ...], results: Any) -> tuple[str, int, int]:
    arrays = list(_arrays((arguments, results)))
    shapes = [
        "×".join(map(str, array.shape)) + "*" * (not array.flags.c_contiguous)
        for array in arrays
        if array.ndim > 1
    ]
    flops = 0
    if name == _REPEATED:  # which may be transposed
        x, filters = arguments[:2]
        sides = [side.size for side in (x, results) if side.shape[1] == len(filters)]
        flops = 2 * min(sides) * math.prod(filters.shape[1:])
    elif name in _PRODUCTS:
        filtered, filters = (arguments[place] for place in _PRODUCTS[name])
        flops = 2 * filtered.size * math.prod(filters.shape[1:])
    return " ".join(shapes), flops, sum(array.nbytes for array in arrays)


def _arrays(value: Any) -> Iterator[np.ndarray]:
    if isinstance(value, np.ndarray):
        yield value
    elif type(value) in (tuple, list):
        for item in value:
            yield from _arrays(item)


def typical(traces: Sequence[Trace]) -> Trace:
    """Take the median of each figure over several runs of one step."""
    calls = [
        same[0]._replace(
            seconds=median(call.seconds for call in same),
            faults=median(call.faults for call in same),
        )
        for same in zip(*(trace.calls for trace in traces), strict=True)
    ]
    python_seconds = median(trace.python_seconds for trace in traces)
    return Trace(calls, python_seconds, round(median(trace.faults for trace in traces)))


def tabulate(title: str, trace: Trace, labels: dict[str, str]) -> Table:
    """Add up the calls that agree in some fields, given with their headings; the slowest first."""
    groups = defaultdict(list)
    for call in trace.calls:
        groups[tuple(getattr(call, field) for field in labels)].append(call)
    total = trace.python_seconds + sum(call.seconds for call in trace.calls)
    body = []
    for key, calls in sorted(groups.items(), key=lambda item: -sum(c.seconds for c in item[1])):
        flops, size, seconds, faults = np.sum([call[2:] for call in calls], axis=0)
        rates = figure(flops / seconds or None, 1e-9), figure(size / seconds, 1e-9)
        times = milliseconds(seconds), f"{seconds / total:.1%}"
        body.append([*key, str(len(calls)), *times, *rates, f"{faults:.0f}"])
    header = [*labels.values(), "Calls", "ms", "Share", "GFLOP/s", "GB/s", "Page faults"]
    return Table("", title, header, body, labels=len(labels))


def main(argv: Sequence[str] | None = None) -> None:
    """Print the tables."""
    networks = {workload.name: workload for workload in load("networks")}
    parser = argparse.ArgumentParser("python -m benchmarks.profile", description=__doc__)
    add = parser.add_argument
    add("network", choices=networks, metavar="NETWORK", help=f"one of {', '.join(networks)}")
    add("--memory-format", choices=MEMORY_FORMATS, help="in place of the row's own")
    add("--threads", type=count, default=cupyops.get_num_threads(), help="default: %(default)s")
    add("--repeats", type=count, default=5, help="runs for each median (default: %(default)s)")
    add("--top", type=count, default=30, help="lines of shapes to show (default: %(default)s)")
    add("--shrink", action="store_true", help="use tiny sizes, to try the profiler itself")
    args = parser.parse_args(argv)
    workload = networks[args.network].shrunk() if args.shrink else networks[args.network]
    workload = replace(workload, memory_format=args.memory_format or workload.memory_format)

    (mode,) = workload.modes
    step = Cupyops(gpu=False, threads=args.threads).prepare(workload, mode)
    first_peak, later_peak = peak_during(step), peak_during(step)
    step()  # measuring memory gave freed pages back to the system
    recorder = Recorder()
    with recorder.installed():
        trace = typical([recorder.trace(step) for _ in range(args.repeats)])

    total = trace.python_seconds + sum(call.seconds for call in trace.calls)
    facts = {
        "Time, ms": milliseconds(total),
        "Python's time, ms": milliseconds(trace.python_seconds),
        "Python's share": f"{trace.python_seconds / total:.1%}",
        "Calls": str(len(trace.calls)),
        "Page faults": str(trace.faults),
        "Peak MB in the first run, which plans and packs": figure(first_peak, 1e-6),
        "Peak MB that a later run adds": figure(later_peak, 1e-6),
    }
    title = f"{workload.source}, {workload.input}, {mode}, {workload.memory_format}"
    shapes = tabulate("By shapes", trace, {"name": "Operator", "shapes": "Operands and results"})
    for table in (
        Table("", title, ["In each run", "Value"], [*map(list, facts.items())]),
        tabulate("By operator", trace, {"name": "Operator"}),
        shapes._replace(rows=shapes.rows[: args.top]),
    ):
        print(table.markdown(), end="\n\n")


if __name__ == "__main__":
    main()
