"""The parts of the benchmark. Each takes the run and gives its tables."""

from benchmarks.sections import layers, own, peers

SECTIONS = {
    "layers": layers.layers,
    "cliffs": layers.cliffs,
    "networks": peers.networks,
    "overhead": peers.overhead,
    "float64": peers.float64,
    "threads": own.threads,
    "deform3d": own.deform3d,
    "scaling": own.scaling,
}
