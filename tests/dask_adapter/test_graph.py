"""What the graphs promise besides their values: laziness, names, settings and clear errors."""

import subprocess
import sys

import dask.array as da
import numpy as np
import pytest

import cupyops
import cupyops.dask
from cupyops.core.settings import Settings
from tests.dask_adapter.chunking import chunked

ONES = da.ones((2, 8, 8), chunks=(1, 4, 4))
WEIGHT = np.ones((3, 2, 3, 3))


def test_only_the_chunks_that_are_needed_are_read():
    read = []

    def note(block, block_id):
        read.append(block_id[0])
        return block

    y = cupyops.dask.max_pool1d(da.ones(40, chunks=4).map_blocks(note, meta=np.ones(0)), 3, 1, 1)
    assert read == []
    y.blocks[5].compute()
    assert sorted(read) == [4, 5, 6]


def test_same_padding_keeps_the_chunks():
    x = da.ones((2, 2, 20, 9), chunks=((1, 1), (1, 1), (1, 12, 7), (2, 7)))
    y = cupyops.dask.conv2d(x, np.ones((3, 2, 5, 4)), padding="same")
    assert y.chunks == ((1, 1), (3,), (1, 12, 7), (2, 7))


def test_equal_calls_share_a_name_and_others_do_not():
    def names():
        return [
            cupyops.dask.conv2d(ONES, WEIGHT).name,
            cupyops.dask.conv2d(ONES, 2 * WEIGHT).name,
            cupyops.dask.conv2d(ONES, WEIGHT, np.ones(3)).name,
            cupyops.dask.conv2d(ONES, WEIGHT, padding=1).name,
            cupyops.dask.conv2d(ONES + 1, WEIGHT).name,
            cupyops.dask.avg_pool2d(ONES, 3, 1, 1).name,
            cupyops.dask.avg_pool2d(ONES, 3, 1, 1, count_include_pad=False).name,
            cupyops.dask.max_pool2d(ONES, 2).name,
            *(y.name for y in cupyops.dask.max_pool2d(ONES, 2, return_indices=True)),
        ]

    assert names() == names()
    assert len(set(names())) == len(names())


def test_changing_the_weight_later_changes_nothing():
    weight = WEIGHT.copy()
    y = cupyops.dask.conv2d(ONES, weight)
    weight[:] = 0
    assert (y.compute() == 18).all()


def test_tasks_run_on_one_thread_under_the_settings_they_were_made_with(monkeypatch):
    seen, max_pool = set(), cupyops.cpu.max_pool

    def spy(*arguments):
        seen.add((*Settings.current(), cupyops.get_num_threads()))
        max_pool(*arguments)

    with Settings(False, True, False, "channels_last").applied():
        y = cupyops.dask.max_pool2d(ONES, 2)
    monkeypatch.setattr(cupyops.cpu, "max_pool", spy)
    y.compute(scheduler="threads")
    assert seen == {(False, True, False, "channels_last", 1)}


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("max_pool2d", (np.ones((4, 4)), 2), TypeError, "input to be a Dask array, got numpy"),
        ("max_pool2d", (da.ma.masked_less(ONES, 0), 2), TypeError, "masked array"),
        ("max_pool1d", (ONES[ONES > 0], 2), ValueError, "compute_chunk_sizes"),
        ("max_pool2d", (ONES, 9), ValueError, r"kernel_size to fit .*\(8, 8\)"),
        ("max_pool2d", (ONES.astype(complex), 2), TypeError, "input .* got complex128"),
        ("avg_pool2d", (ONES.astype(np.uint8), 2), TypeError, "input .* got uint8"),
        ("conv2d", (ONES, WEIGHT.astype(np.float32)), TypeError, "weight .* got float32"),
        ("conv2d", (ONES, cupyops.Variable(WEIGHT)), TypeError, "weight .* got cupyops.Variable"),
        ("conv2d", (ONES, WEIGHT[:, :1]), ValueError, "input to have 1 channel"),
    ],
)
def test_bad_arguments_raise_before_anything_is_computed(name, arguments, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(cupyops.dask, name)(*arguments)


def test_chunks_and_weights_must_share_a_device(device):
    x = chunked(device, np.ones((2, 8, 8)), 4)
    if device.name == "cpu":
        assert cupyops.dask.conv2d(x, WEIGHT).shape == (3, 6, 6)
    else:
        with pytest.raises(TypeError, match="weight to be on the same device as input"):
            cupyops.dask.conv2d(x, WEIGHT)


@pytest.mark.parametrize(
    ("lie", "error"),
    [
        (lambda block: block[:, :1], ValueError),
        (lambda block: block.astype(np.float32), TypeError),
        (np.ma.masked_array, TypeError),
    ],
)
def test_chunks_that_are_not_as_declared_raise(lie, error):
    y = cupyops.dask.max_pool2d(ONES.map_blocks(lie, meta=np.ones((0, 0, 0))), 2)
    with pytest.raises(error, match=r"max_pool2d: expected .* of input"):
        y.compute()


def test_missing_dask_names_the_extra():
    code = "import sys; sys.modules['dask'] = None; import cupyops.dask"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'cupyops[dask]'" in result.stderr
