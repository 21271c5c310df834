"""Steps that are captured once in a CUDA graph, and then only launched."""

from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.contenders import Step
from benchmarks.devices import array_module


class Replay(NamedTuple):
    """A captured step. It runs on the stream that is current when it is called, as any step does.

    A graph holds bare addresses, so `owners` keeps their memory from being freed.
    """

    launch: Callable[[], None]
    results: Any
    owners: tuple[Any, ...]

    def __call__(self) -> Any:
        """Launch the graph, which overwrites its results."""
        self.launch()
        return self.results


def capture_cupy(step: Step) -> Replay:
    """Capture a step on CuPy arrays, under a pool that hands its scratch to nothing else."""
    cuda = array_module(gpu=True).cuda
    step()  # compiles the kernels and packs the weights
    cuda.Device().synchronize()
    stream, pool = cuda.Stream(non_blocking=True), cuda.MemoryPool()
    with stream, cuda.using_allocator(pool.malloc):
        stream.begin_capture()
        try:
            results = step()
        finally:
            graph = stream.end_capture()
    return Replay(graph.launch, results, (step, pool))


def capture_pytorch(step: Step) -> Replay:
    """Capture a step on PyTorch's tensors, which get a pool of the graph's own."""
    from torch import cuda

    stream, graph = cuda.Stream(), cuda.CUDAGraph()
    cuda.synchronize()
    with cuda.stream(stream):
        step()  # lets cuDNN choose its algorithms, which it cannot do in a capture
    with cuda.graph(graph, stream=stream):
        results = step()
    return Replay(graph.replay, results, (step,))
