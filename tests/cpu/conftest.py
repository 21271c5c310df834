import pytest

import cupyops
from tests.operators.conftest import cpu  # noqa: F401


@pytest.fixture
def set_threads():
    previous = cupyops.get_num_threads()
    yield cupyops.set_num_threads
    cupyops.set_num_threads(previous)
