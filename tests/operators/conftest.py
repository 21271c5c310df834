import pytest

from tests.operators.checks import FLOATS


@pytest.fixture(params=FLOATS)
def dtype(request):
    return request.param
