import pytest

from tests.cuda.runtime import why_no_gpu
from tests.devices import Device


@pytest.fixture
def real_gpu():
    if reason := why_no_gpu():
        pytest.skip(f"needs a GPU: {reason}")
    return Device.named("cuda")
