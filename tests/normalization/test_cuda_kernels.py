"""The GPU's parts and teams."""

import pytest

from tests.cpu.edges import around
from tests.cuda.rehearsal import assert_agrees_with_cpu
from tests.normalization.builders import batch_norm, group_norm, layer_norm

pytestmark = pytest.mark.cuda


def at_edges():
    for n in around(8, 128, 1024):
        yield group_norm((2, 4, n), 2)
    for n in around(32):
        yield batch_norm((n, 5))
        yield layer_norm((n, 5))
    yield batch_norm((130, 3, 2))
    yield group_norm((1, 130, 2), 1)
    yield layer_norm((2, 1025))


@pytest.mark.parametrize("call", list(at_edges()), ids=repr)
def test_sizes_around_a_part_and_a_team(gpu, call):
    assert_agrees_with_cpu(call.astype("float32"), gpu, order=1)
