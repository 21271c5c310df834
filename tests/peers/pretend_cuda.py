"""With no GPU, CPU tensors pose as CUDA ones for the stand-in."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import torch

from tests.cuda.standin.array import at_address
from tests.cuda.standin.devices import Allocation

DEVICE, STREAM = 1, 0x5EED


def pretend_cuda(monkeypatch, cupy):
    """Make tensors look like CUDA ones, and refuse CuPy any work off their device and stream.

    Work during `torch.cuda.graph` is refused too.
    """
    torch_devices, streams, graphs = [], [], []

    def on_the_stream(function):
        def checked(*arguments):
            assert (cupy.cuda.Device().id, streams, graphs) == (DEVICE, [(0, STREAM)], [])
            return function(*arguments)

        return checked

    def from_external(stream):
        return pushed(streams, stream.__cuda_stream__())

    def is_capturing():
        return bool(graphs) and torch_devices == [DEVICE]

    for owner, name, value in [
        (torch.Tensor, "is_cuda", True),
        (torch.Tensor, "get_device", lambda self: DEVICE),
        (torch.cuda, "device", lambda index: pushed(torch_devices, index)),
        (torch.cuda, "current_stream", {DEVICE: SimpleNamespace(cuda_stream=STREAM)}.get),
        (torch.cuda, "CUDAGraph", object),
        (torch.cuda, "graph", lambda graph, stream: pushed(graphs, graph)),
        (torch.cuda, "is_current_stream_capturing", is_capturing),
        (cupy, "from_dlpack", on_the_stream(shared)),
        (cupy.cuda, "Stream", SimpleNamespace(from_external=from_external)),
        (cupy.RawKernel, "__call__", on_the_stream(cupy.RawKernel.__call__)),
    ]:
        monkeypatch.setattr(owner, name, value, raising=False)


def shared(tensor):
    memory = np.from_dlpack(torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()))
    view = np.from_dlpack(tensor)
    return at_address(
        Allocation.borrowed(memory), view.ctypes.data, view.shape, view.dtype, view.strides
    )


@contextmanager
def pushed(stack, item):
    stack.append(item)
    try:
        yield
    finally:
        stack.pop()
