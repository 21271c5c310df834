"""What the graphs promise besides their values: laziness, names, settings and clear errors."""

import inspect
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
from dask.core import get_dependencies
from dask.sizeof import sizeof

import cupyops
import cupyops.dask
from benchmarks import dask_graphs
from cupyops.core.settings import Settings
from cupyops.dask import graph
from tests.dask_adapter.chunking import chunked

ONES = da.ones((2, 8, 8), chunks=(1, 4, 4))
WEIGHT = np.ones((3, 2, 3, 3))
EIGHT = np.ones(8)


def test_only_the_chunks_that_are_needed_are_read():
    read = []

    def note(block, block_id):
        read.append(block_id[0])
        return block

    y = cupyops.dask.max_pool1d(da.ones(40, chunks=4).map_blocks(note, meta=np.ones(0)), 3, 1, 1)
    assert read == []
    y.blocks[5].compute()
    assert sorted(read) == [4, 5, 6]


def test_a_volume_takes_two_tasks_a_chunk_and_only_rims_leave_their_chunks():
    x = da.ones((1, 96, 96, 96), chunks=32, dtype=np.float32)
    y = cupyops.dask.conv3d(x, np.ones((1, 1, 3, 3, 3), np.float32), padding=1)
    tasks = dict(y.dask)
    assert len(tasks) - len(x.dask) == 2 * x.npartitions + 1

    needed = [key for key in get_dependencies(tasks, (y.name, 0, 1, 1, 1)) if key[0] != x.name]
    assert len(get_dependencies(tasks, (y.name, 0, 1, 1, 1))) == len(needed) + 1
    assert max(map(sizeof, dask.get(tasks, needed))) < 7 * 32**2 * x.itemsize


def test_tasks_are_made_only_for_the_chunks_that_are_asked_for(monkeypatch):
    made, make = [], graph._BlockTasks.__call__
    monkeypatch.setattr(graph._BlockTasks, "__call__", lambda *a: made.append(a[1]) or make(*a))
    y = cupyops.dask.max_pool2d(da.ones((80, 80), chunks=8), 3, 1, 1)
    assert made == []
    y.blocks[4, 5].compute()
    assert made == [(4, 5)]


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
            cupyops.dask.conv2d(ONES, WEIGHT, activation="relu").name,
            cupyops.dask.conv2d(ONES, WEIGHT, padding=1, padding_mode="reflect").name,
            cupyops.dask.conv2d(ONES, WEIGHT, residual=np.ones((3, 6, 6))).name,
            cupyops.dask.conv2d(ONES, WEIGHT, residual=np.zeros((3, 6, 6))).name,
            cupyops.dask.conv_transpose2d(ONES, WEIGHT[:2]).name,
            *(cupyops.dask.leaky_relu(ONES, slope).name for slope in (0.1, 0.2)),
            *(cupyops.dask.softmax(ONES, axis).name for axis in range(3)),
            *(cupyops.dask.pad(ONES, amounts).name for amounts in [(1, 0), (0, 1), (-1, 2)]),
            cupyops.dask.pad(ONES, (1, 0), value=1).name,
            *(cupyops.dask.interpolate(ONES, None, scale).name for scale in (2, 2.1)),
            *(cupyops.dask.concatenate([ONES, ONES], axis).name for axis in range(2)),
            *(cupyops.dask.concatenate([ONES[0], x]).name for x in (np.tri(8), np.tri(8).T)),
            *(cupyops.dask.group_norm(ONES, groups).name for groups in (1, 2)),
            cupyops.dask.group_norm(ONES, 2, weight=EIGHT).name,
            cupyops.dask.group_norm(ONES, 2, bias=EIGHT).name,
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
        ("conv2d", (ONES, WEIGHT.tolist()), TypeError, "weight .* got list"),
        ("conv2d", (ONES, None), TypeError, "weight .* got None"),
        ("conv2d", (ONES, WEIGHT, da.ones(2)), ValueError, r"bias of shape \(3,\)"),
        ("conv_transpose2d", (ONES, WEIGHT), ValueError, "input to have 3 channels"),
        ("relu", (np.ones(2),), TypeError, "Dask array, got numpy.ndarray; .* cupyops.relu"),
        ("relu", (ONES.astype(int),), TypeError, "input .* got int64"),
        ("gelu", (ONES, "erf"), ValueError, "approximate"),
        ("softmax", (ONES, 3), ValueError, "axis to lie in"),
        ("interpolate", (ONES,), ValueError, "exactly one of size and scale_factor"),
        ("interpolate", (ONES.astype(int), 4, None, "linear"), TypeError, "got int64"),
        ("pad", (ONES, (1,)), ValueError, r"two amounts .* \(2, 8, 8\)"),
        ("pad", (ONES.astype(np.uint8), (1, 1), "constant", -1), ValueError, "uint8 can hold"),
        ("concatenate", (ONES,), TypeError, "list or tuple"),
        ("concatenate", ([WEIGHT],), TypeError, "to hold a Dask array"),
        ("concatenate", ([ONES, ONES[:, 1:]],), ValueError, r"inputs\[1\] to have the shape"),
        ("batch_norm", (ONES, EIGHT, EIGHT, None, None, True), ValueError, "training to be False"),
        ("batch_norm", (ONES, None, None), ValueError, "running_mean and running_var"),
        ("batch_norm", (ONES, EIGHT, da.ones(3)), ValueError, "running_var to have shape"),
        ("instance_norm", (ONES, EIGHT, EIGHT), ValueError, "cannot update them"),
        ("group_norm", (ONES, 3), ValueError, "num_groups to divide"),
        ("conv2d", (ONES, WEIGHT[:, :1]), ValueError, "input to have 1 channel"),
    ],
)
def test_bad_arguments_raise_before_anything_is_computed(name, arguments, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(cupyops.dask, name)(*arguments)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"activation": "elu"}, ValueError, "activation to be"),
        ({"padding_mode": "edge"}, ValueError, "padding_mode"),
        ({"residual": ONES}, ValueError, r"residual to have the result's shape \(3, 6, 6\)"),
        ({"residual": da.ones((3, 6, 6), dtype="f4")}, TypeError, "residual .* got float32"),
    ],
)
def test_a_bad_epilogue_raises_at_the_call(options, error, message):
    with pytest.raises(error, match=f"conv2d: .*{message}"):
        cupyops.dask.conv2d(ONES, WEIGHT, **options)


def test_an_operator_with_no_lazy_form_says_so():
    with pytest.raises(AttributeError, match=r"cupyops\.grid_sample has no form for Dask arrays"):
        cupyops.dask.grid_sample  # noqa: B018
    assert not hasattr(cupyops.dask, "nonsense")


@pytest.mark.parametrize("name", cupyops.dask.__all__)
def test_signatures_are_those_of_the_plain_operators(name):
    def parameters(module):
        signature = inspect.signature(getattr(module, name))
        return [(p.name, p.kind, p.default) for p in signature.parameters.values()]

    assert parameters(cupyops.dask) == parameters(cupyops)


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
    liar, ops = ONES.rechunk({0: 2}).map_blocks(lie, meta=np.ones((0, 0, 0))), cupyops.dask
    results = {
        "max_pool2d: .* of input": ops.max_pool2d(liar, 3),
        "conv2d: .* of residual": ops.conv2d(ONES, WEIGHT[:2], padding=1, residual=liar),
        "conv1d: .* of weight": ops.conv1d(ONES, liar),
        r"concatenate: .* of inputs\[1\]": ops.concatenate([ONES, liar]),
    }
    for message, y in results.items():
        with pytest.raises(error, match=message):
            y.compute()


def test_missing_dask_names_the_extra():
    code = "import sys; sys.modules['dask'] = None; import cupyops.dask"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'cupyops[dask]'" in result.stderr


def test_the_benchmark_finds_fewer_tasks_than_map_overlap_has():
    ours, theirs = (dask_graphs.measure(name, 3)["tasks/chunk"] for name in dask_graphs.CONTENDERS)
    assert ours < 4 < theirs
