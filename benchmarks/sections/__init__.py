"""The parts of the benchmark. Each takes the run and gives its tables."""

from benchmarks.sections import layers, networks, own, peers, scientific

DEFAULT_SECTIONS = ("networks", "layers", "scientific")
SECTIONS = {
    "networks": networks.networks,
    "layers": layers.layers,
    "scientific": scientific.scientific,
    "channels-last": layers.channels_last,
    "cliffs": layers.cliffs,
    "overhead": peers.overhead,
    "float64": peers.float64,
    "threads": own.threads,
    "deform3d": own.deform3d,
    "scaling": own.scaling,
}
