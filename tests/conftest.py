"""The `device` fixture, which runs one test body on both back ends."""

import pytest

from tests.devices import Device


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
