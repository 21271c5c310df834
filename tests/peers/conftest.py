"""The `put` fixture, which runs one test of cupyops.torch on each device."""

import pytest
import torch

from tests.cuda.runtime import missing, why_no_gpu
from tests.peers.pretend_cuda import pretend_cuda


@pytest.fixture
def put(device, monkeypatch):
    """Copy an array to a tensor on the device."""
    if device.name == "cpu":
        yield torch.tensor
    elif why_no_gpu():
        pretend_cuda(monkeypatch, device.xp)
        yield torch.tensor
    else:
        if not torch.cuda.is_available():
            missing("CuPy can use the GPU, but this build of PyTorch cannot")
        with torch.cuda.stream(torch.cuda.Stream()):
            yield put_late


def put_late(array):
    """Work on any other stream would read the tensor before it is filled."""
    tensor = torch.tensor(array, device="cuda")
    late = torch.zeros_like(tensor)
    torch.cuda._sleep(10_000_000)
    return late.copy_(tensor)
