import pytest

from tests.cuda.kernels import launch_module


@pytest.fixture
def second_gpu(gpu):
    if gpu.xp.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    return gpu.xp.cuda.Device(1)


@pytest.fixture
def launch():
    return launch_module()
