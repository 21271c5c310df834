import pytest

from tests.cuda.kernels import launch_module
from tests.cuda.runtime import why_no_gpu
from tests.devices import Device


@pytest.fixture
def gpu():
    """A real GPU if there is one, and otherwise the stand-in."""
    return Device.named("cuda")


@pytest.fixture
def simulated_gpu(gpu):
    if why_no_gpu() is None:
        pytest.skip("only the stand-in counts traffic and chooses the order of threads")
    return gpu


@pytest.fixture
def second_gpu(gpu):
    if gpu.xp.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    return gpu.xp.cuda.Device(1)


@pytest.fixture
def launch():
    return launch_module()
