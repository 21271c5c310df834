"""Comparisons of cupyops with itself."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks import targets, worker
from benchmarks.contenders import OURS
from benchmarks.report import Table, factor, figure, milliseconds, quotient
from benchmarks.run import Run
from benchmarks.sections.tables import beside, targeted
from benchmarks.workloads import Workload, load

_MODES = ("forward", "train")
_GROWTH = {
    "pool-sppf": "batch",
    "pool-slowfast": "volume",
    "gconv-resnext3d": "volume",
    "conv-3x3-late": "batch",
    "conv-r3d": "volume",
    "dcn-edvr": "batch",
    "dcn-strided": "volume",
    "roipool-train": "boxes",
    "roialign-mask": "boxes",
    "nms-3d": "boxes",
    "warp-volume": "volume",
    "resize-volume": "volume",
    "attention-decoder": "queries",
}
# Each has one item, so the threads must share an image.
_SINGLE_ITEMS = ("warp-volume", "warp-field", "resize-volume", "attention-encoder")


def threads(run: Run) -> Iterator[Table]:
    """Time the convolutions, whose limit is arithmetic, and resampling, on one thread and two."""
    body = []
    workloads = [w for w in load("core") if w.weight]
    workloads += [w for w in load("families") if w.name in _SINGLE_ITEMS]
    for workload, mode in run.select("threads", workloads, _MODES):
        one, two = run.ours(mode, (workload, 1), (workload, 2))
        gain = beside(quotient(one, two), targets.TWO_THREADS)
        body.append([workload.name, mode, milliseconds(one), milliseconds(two), gain])
    if body:
        header = ["Row", "Mode", "1 thread", "2 threads", "Gain"]
        yield Table("threads", targeted("One thread and two, in ms"), header, body, labels=2)


def deform3d(run: Run) -> Iterator[Table]:
    """Time deformable 3-D convolution, which has no peer, beside the plain one of its size."""
    body = []
    volumes = (w for w in load("families") if w.op == "deform_conv3d")
    for workload, mode in run.select("deform3d", volumes, _MODES):
        conv = replace(workload, op="conv3d", offset_groups=0, mask=False)
        plain, deformable = run.ours(mode, (conv, run.threads), (workload, run.threads))
        cost = beside(quotient(deformable, plain), targets.DEFORMABLE_OVER_PLAIN_3D, ceiling=True)
        body.append([workload.name, mode, milliseconds(plain), milliseconds(deformable), cost])
    if body:
        header = ["Row", "Mode", "conv3d", "deform_conv3d", "Ratio"]
        title = targeted("Deformable and plain convolution, in ms")
        yield Table("deform3d", title, header, body, labels=2)


def scaling(run: Run) -> Iterator[Table]:
    """Measure time and peak memory at ten times the batch, the volume, the boxes or the queries."""
    body = []
    workloads = (w for w in load("core", "families", "cliffs") if w.name in _GROWTH)
    for small, mode in run.select("scaling", workloads, _MODES):
        large = small.tenfold(_GROWTH[small.name])
        time, grown_time = run.ours(mode, (small, run.threads), (large, run.threads))
        peak, grown_peak = (_peak_bytes(run, workload, mode) for workload in (small, large))
        labels = [small.name, mode, _GROWTH[small.name]]
        times = [milliseconds(time), factor(quotient(grown_time, time))]
        body.append([*labels, *times, figure(peak, 1e-6), factor(quotient(grown_peak, peak))])
    if body:
        title = "Ten times the work (for NMS, a hundred times the pairs)"
        header = ["Row", "Mode", "Tenfold", "ms before", "Time", "Peak MB before", "Peak memory"]
        yield Table("scaling", title, header, body, labels=3)


def _peak_bytes(run: Run, workload: Workload, mode: str) -> int | None:
    return run.arena.call(OURS, run.threads, worker.peak_bytes, workload, mode)
