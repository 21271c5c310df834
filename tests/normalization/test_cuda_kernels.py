"""The GPU's parts and teams."""

import pytest

from tests.convolution.cuda_checks import assert_channels_last_agrees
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


def channels_last_at_edges():
    for channels in (2, 3, *around(8, 32), 70):
        yield batch_norm((2, channels, 40))
    for pixels in around(8, 32, 256):
        yield group_norm((1, 20, pixels), 2)
    yield batch_norm((1, 3, 1025))


@pytest.mark.parametrize("call", list(channels_last_at_edges()), ids=repr)
def test_teams_whose_lanes_have_other_channels_between_them(gpu, call):
    assert_channels_last_agrees(call.astype("float32"), gpu)
