import pytest


@pytest.fixture
def second_gpu(gpu):
    if gpu.xp.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    return gpu.xp.cuda.Device(1)
