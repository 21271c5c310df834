"""With no GPU, CPU tensors pose as CUDA ones for the stand-in."""

from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tests.cuda.standin.streams import CaptureError, Stream, enqueue

DEVICE = 1
SIDE_STREAM, CAPTURE_STREAM = Stream(), Stream()
aten = torch.ops.aten


def pretend_cuda(monkeypatch, cupy):
    """Make tensors look like CUDA ones, and refuse CuPy any launch off their device and stream."""
    devices, streams, handles = [], [SIDE_STREAM], []
    launch = cupy.RawKernel.__call__

    def checked_launch(*arguments):
        assert (cupy.cuda.Device().id, cupy.cuda.get_current_stream()) == (DEVICE, streams[-1])
        return launch(*arguments)

    def current_stream(index):
        assert index == DEVICE
        return SimpleNamespace(cuda_stream=streams[-1].ptr)

    def is_capturing():
        return streams[-1].is_capturing() and devices[-1:] == [DEVICE]

    @contextmanager
    def capture(graph):
        CAPTURE_STREAM.begin_capture()
        try:
            with pushed(streams, CAPTURE_STREAM), Capture(can_multiply=DEVICE in handles):
                yield
        finally:
            graph.replay = partial(replay, CAPTURE_STREAM.end_capture())

    def replay(graph):
        with torch.no_grad(), cupy.cuda.Device(DEVICE):
            graph.launch()

    for owner, name, value in [
        (torch.Tensor, "is_cuda", True),
        (torch.Tensor, "get_device", lambda self: DEVICE),
        (torch.cuda, "device", partial(pushed, devices)),
        (torch.cuda, "current_stream", current_stream),
        (torch.cuda, "current_blas_handle", lambda: handles.append(devices[-1])),
        (torch.cuda, "CUDAGraph", SimpleNamespace),
        (torch.cuda, "graph", capture),
        (torch.cuda, "is_current_stream_capturing", is_capturing),
        (cupy.RawKernel, "__call__", checked_launch),
    ]:
        monkeypatch.setattr(owner, name, value, raising=False)


class Capture(TorchDispatchMode):
    """Puts PyTorch's own work in the stand-in's graph, from inside our operators too.

    Products round to TF32 if PyTorch is set to allow that, and need a handle from before.
    """

    def __init__(self, can_multiply):
        super().__init__()
        self.can_multiply = can_multiply

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.namespace == "cupyops":
            with self:
                return function.redispatch(torch.DispatchKeySet(torch.DispatchKey.CPU), *args)
        if function is aten._local_scalar_dense.default:
            raise CaptureError("a read to the host cannot be captured in a graph")
        work = partial(function, *args, **kwargs or {})
        if torch.Tag.inplace_view in function.tags or "empty" in str(function):
            return work()
        if function.overloadpacket in (aten.bmm, aten.baddbmm_):
            if not self.can_multiply:
                raise CaptureError("making a cuBLAS handle cannot be captured in a graph")
            if args[-1].dtype == torch.float32 and _allows_tf32():
                work = partial(_in_tf32, function, *args, **kwargs or {})
        with CAPTURE_STREAM:
            if function._schema.is_mutable:
                enqueue(work)
                return (kwargs or {}).get("out", args[0])
            results = work()
            enqueue(partial(_refresh, results, work))
        return results


def _refresh(results, work):
    for result, fresh in zip(tree_leaves(results), tree_leaves(work()), strict=True):
        if result.data_ptr() != fresh.data_ptr():  # A view follows its source.
            result.copy_(fresh)


def _allows_tf32():
    matmul = torch.backends.cuda.matmul
    return getattr(matmul, "fp32_precision", None) == "tf32" or matmul.allow_tf32


def _in_tf32(product, *args, **kwargs):
    factors = [(x.view(torch.int32) & -(2**13)).view(torch.float32) for x in args[-2:]]
    return product(*args[:-2], *factors, **kwargs)


@contextmanager
def pushed(stack, item):
    stack.append(item)
    try:
        yield
    finally:
        stack.pop()
