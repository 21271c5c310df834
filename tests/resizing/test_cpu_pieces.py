"""Calls that the CPU cuts into pieces, because of their layout, dtype or length."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest

import cupyops
from cupyops.cpu.resizing import pieces
from tests.operators.checks import assert_close, assert_matches_reference, gradients
from tests.operators.formats import ChannelsLast, Formatted
from tests.operators.layouts import byte_swapped, fortran, reversed_axes, strided, unaligned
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


@pytest.mark.parametrize("limit", [{}, {"PIECE_BYTES": 2000}, {"MOST_TAPS": 5}], ids=str)
@pytest.mark.parametrize("mode", ["nearest-exact", "linear", "cubic"])
@pytest.mark.parametrize(
    "size", [(2, 3, 5), (9, 3, 4), (1, 40, 3), (12, 2, 7), (9, 1, 70)], ids=str
)
def test_a_thinned_view_gives_the_result_of_a_clean_array(size, mode, limit, cpu, monkeypatch):
    x = normal(2, 2, 9, 40, 70).astype(np.float32)
    expected = cupyops.interpolate(x, size, mode=mode)
    for name, value in limit.items():
        monkeypatch.setattr(pieces, name, value)
    spy = mock.Mock(wraps=pieces.thinned)
    monkeypatch.setattr(pieces, "thinned", spy)
    for lay in byte_swapped, fortran, reversed_axes, strided, unaligned:
        spy.reset_mock()
        y = cupyops.interpolate(lay(cpu, x), size, mode=mode)
        assert spy.called
        (assert_close if limit else np.testing.assert_array_equal)(y, expected)


@pytest.mark.parametrize("shape", [(2, 5, 400), (2, 20, 9, 400)], ids=str)
def test_a_view_broadcast_over_its_pixels_gives_the_result_of_its_copy(shape):
    """The loops for channels-last arrays would add these long sums in another order."""
    x = np.broadcast_to(normal(*shape[:2], *[1] * len(shape[2:])), shape)
    y, expected = (cupyops.interpolate(a, 4, mode="lanczos", antialias=True) for a in (x, x.copy()))
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize(
    ("dtype", "mode"),
    [("u1", "nearest"), (">u2", "nearest"), ("c16", "nearest"), ("f2", "cubic"), (">f8", "linear")],
)
def test_a_thumbnail_reads_only_its_taps(dtype, mode):
    """Reading all would take hours."""
    row = (np.arange(2**20) // 2**15).astype(dtype)
    x = np.broadcast_to(row, (1, 1, 2**24, 2**20))
    assert (cupyops.interpolate(x, 32, mode=mode) == np.arange(32)).all()


@pytest.mark.parametrize("dtype", ["u1", "i2"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("memory_format", ["contiguous", "channels_last"])
def test_narrow_elements_are_picked_as_floats_are(dtype, channels, memory_format):
    pixels = np.random.default_rng(0).integers(-999, 999, (1, 5, 300, channels)).astype(dtype)
    x = np.moveaxis(pixels, -1, 1)
    x = x.copy() if memory_format == "contiguous" else x
    with cupyops.using_config("memory_format", memory_format):
        for width in 1, 15, 16, 17, 33, 36, 40, 72, 80, 150, 299, 600, 17000:
            y = cupyops.interpolate(x, (11, width))
            assert np.array_equal(y, cupyops.interpolate(x.astype(float), (11, width))), width
        small = x[..., :9].copy("K")
        expected = np.pad(small, ((0, 0), (0, 0), (0, 3), (2, 1)), constant_values=7)
        assert np.array_equal(cupyops.pad(small, (2, 1, 0, 3), value=7), expected)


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
