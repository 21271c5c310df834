"""The fixtures that every folder shares. `device` runs one test body on both back ends."""

import sys

import pytest

import cupyops
from tests.cuda.kernels import launch_module
from tests.cuda.runtime import why_no_gpu
from tests.devices import Device
from tests.operators.checks import FLOATS


def pytest_configure(config):
    config.addinivalue_line("markers", "cpu: runs on NumPy arrays")
    config.addinivalue_line("markers", "cuda: runs on CuPy arrays, on a GPU or on the host runner")


@pytest.fixture(
    scope="session",
    params=[
        pytest.param("cpu", marks=pytest.mark.cpu),
        pytest.param("cuda", marks=pytest.mark.cuda),
    ],
)
def device(request):
    return Device.named(request.param)


@pytest.fixture(autouse=True)
def _fresh_plans():
    """Keep the plans that were made under one test's limits from the next test."""
    if plans := sys.modules.get("cupyops.cuda.runtime.plans"):
        plans.forget()


@pytest.fixture
def cpu():
    return Device.named("cpu")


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
def launch():
    return launch_module()


@pytest.fixture(params=FLOATS)
def dtype(request):
    return request.param


@pytest.fixture
def set_threads():
    previous = cupyops.get_num_threads()
    yield cupyops.set_num_threads
    cupyops.set_num_threads(previous)
