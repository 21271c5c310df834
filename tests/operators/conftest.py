import pytest

from tests.devices import Device
from tests.operators.checks import FLOATS


@pytest.fixture(params=FLOATS)
def dtype(request):
    return request.param


@pytest.fixture
def cpu():
    return Device.named("cpu")
