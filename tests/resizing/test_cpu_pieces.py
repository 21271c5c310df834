"""Calls that the CPU cuts into pieces, because of their layout, dtype or length."""

import tracemalloc

import numpy as np
import pytest

import cupyops
from cupyops.cpu.resizing import pieces
from tests.operators.checks import assert_close, assert_matches_reference, gradients
from tests.operators.formats import ChannelsLast, Formatted
from tests.operators.seeded import normal
from tests.resizing.builders import PAD_MODES, interpolate, pad

pytestmark = pytest.mark.cpu
SHAPE = (2, 3, 5, 7, 37)
CALLS = [
    *(interpolate(SHAPE, (7, 4, 50), name) for name in ("nearest", "cubic", "lanczos")),
    interpolate(SHAPE, (2, 7, 3)),
    *(pad(SHAPE, (40, -3, -2, 9, 1, 1), mode) for mode in PAD_MODES),
    *(pad((1, 2, 45, 50), (3, -2, -1, 4), mode) for mode in PAD_MODES),  # with a copied middle
]


@pytest.mark.parametrize("limit", [{"PIECE_BYTES": 8000}, {"MOST_TAPS": 40}], ids=str)
@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_pieces_join_up(call, limit, cpu, monkeypatch):
    gy = normal(*call.run(cpu)[0].shape)
    whole = gradients(call, cpu, gy)[1]["input"]
    for name, value in limit.items():
        monkeypatch.setattr(pieces, name, value)
    mixed = Formatted.like(call), ChannelsLast.like(call, "contiguous")
    for each in (*mixed, call.astype(np.float16), ChannelsLast.like(call).astype(np.float32)):
        assert_matches_reference(each, cpu)
        assert_close(gradients(each, cpu, gy)[1]["input"], whole)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("memory_format", ["contiguous", "channels_last"])
@pytest.mark.parametrize(
    ("shape", "function", "options"),
    [
        ((1, 2, 96, 96, 96), cupyops.interpolate, {"scale_factor": 1.5, "mode": "cubic"}),
        ((1, 2, 2000, 2000), cupyops.interpolate, {"size": 7, "mode": "cubic", "antialias": True}),
        ((1, 1, 4_000_000), cupyops.interpolate, {"scale_factor": 1.1, "mode": "linear"}),
        ((1, 1, 8_000_000), cupyops.pad, {"pad": (9, 9), "mode": "reflect"}),
    ],
    ids=["volume", "thumbnail", "signal", "padded signal"],
)
def test_memory_is_the_result_and_a_few_pieces(
    shape, function, options, memory_format, dtype, set_threads
):
    set_threads(2)
    x = np.zeros(shape, dtype)
    tracemalloc.start()
    try:
        with cupyops.using_config("memory_format", memory_format):
            y = function(x, **options)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < y.nbytes + 3 * pieces.PIECE_BYTES


def test_one_pixel_of_a_huge_view_copies_none_of_the_rest():
    x = np.broadcast_to(np.float32(7), (1, 1, 2**20, 2**20))
    assert cupyops.interpolate(x, 1).item() == 7
    assert cupyops.pad(x, (0, 1 - 2**20) * 2).item() == 7


@pytest.mark.parametrize("memory_format", ["contiguous", "channels_last"])
@pytest.mark.parametrize("shape", [(1, 129, 113, 111), (1, 3, 67, 8191)], ids=str)
def test_a_result_that_is_streamed_past_the_caches(shape, memory_format):
    x = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    expected = x.repeat(2, axis=2).repeat(2, axis=3)
    if memory_format == "channels_last":
        x = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)
    with cupyops.using_config("memory_format", memory_format):
        y = cupyops.interpolate(x, scale_factor=2)
        padded = cupyops.pad(y, (1, 2, 2, 1), value=-1)
    assert y.nbytes > 24 << 20
    assert np.array_equal(y, expected)
    assert np.array_equal(padded, np.pad(y, ((0, 0), (0, 0), (2, 1), (1, 2)), constant_values=-1))
