"""Declaring and launching a kernel."""

from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from cupyops.core.geometry import AdaptiveWindow, Triple, Window
from tests.cuda.spying import cuda_module


def outline(shape, dtype):
    return cuda_module("runtime.outlines").Outline(None, shape, dtype)


class Inner(NamedTuple):
    scale: float
    flag: bool


class Outer(NamedTuple):
    first: int
    inner: tuple[Inner, Inner]
    sizes: Triple
    last: np.float32


@pytest.fixture
def declare(launch, monkeypatch):
    resources = SimpleNamespace(files=lambda package: Path(__file__).parent)
    monkeypatch.setattr(launch, "resources", resources)
    variants = launch.variants(T=[np.float64], FACTOR=[3])

    def declare(entry):
        kernel = launch.Kernel(entry, ["arguments.cu"], variants)

        def run(inputs, outputs, **options):
            @cuda_module("runtime.plans").planned
            def launch_alone(result, *arguments):
                kernel(arguments, (result,), **options)

            launch_alone(*outputs, *inputs)

        return run

    return declare


def multiply(declare, x, y, **changes):
    options = {"grid": 1, "T": np.float64, "FACTOR": 3} | changes
    declare("multiply")((x, x.size), (y,), **options)


@pytest.mark.parametrize("first", [-7, 2**40])
def test_each_kind_of_argument_arrives(first, declare, gpu):
    y = gpu.xp.empty(13, np.float64)
    outer = Outer(first, (Inner(2, False), Inner(0, True)), (3, 4, 5), np.float32(0.5))
    declare("echo")((outer, 6, 0.1, True, np.float32(8), None), (y,), grid=1, T=y.dtype, FACTOR=3)
    width = 4 if first < 0 else 8
    assert y.tolist() == [first, 2, 1, 3, 4, 5, 0.5, 6, 0.1, 1, 8, 1, width]


def test_a_struct_reaches_cupy_as_an_array_of_plain_bytes(launch):
    window = Window(1, *[(1, 2, 3)] * 7)
    argument = launch._argument(window, np.int32)
    assert (type(argument), argument.shape, argument.dtype) == (np.ndarray, (), "V88")
    assert np.frombuffer(argument.tobytes(), np.int32).tolist() == [1, *[1, 2, 3] * 7]


@pytest.mark.parametrize("value", [(1, 2), "1", np.ones(1)])
def test_an_argument_with_no_layout_is_refused(value, declare, gpu):
    with pytest.raises(TypeError):
        declare("multiply")((value, 1), (gpu.xp.empty(1),), grid=1, T=np.float64, FACTOR=3)


@pytest.mark.parametrize("change", [{"FACTOR": 4}, {"T": np.float32}, {"EXTRA": 1}])
def test_an_undeclared_variant_is_refused(change, declare, gpu):
    with pytest.raises(LookupError, match="multiply: expected a declared variant"):
        multiply(declare, gpu.xp.ones(1), gpu.xp.empty(1), **change)


def test_a_strided_input_is_copied_and_a_strided_output_refused(declare, gpu):
    x, y = gpu.put(np.arange(4.0))[::-1], gpu.xp.empty(4)
    multiply(declare, x, y)
    assert y.tolist() == [9, 6, 3, 0]
    with pytest.raises(ValueError, match="C-contiguous outputs"):
        multiply(declare, y, x)


@pytest.mark.parametrize(("grid", "expected"), [(0, 0), ((1, 0), 0), ((1, 1, 2**20), 3)])
def test_an_empty_grid_runs_nothing_and_a_huge_one_is_cut(grid, expected, declare, gpu):
    y = gpu.xp.zeros(1)
    multiply(declare, gpu.xp.ones(1), y, grid=grid, block=1)
    assert y.item() == expected


def test_arrays_on_two_devices_are_refused(declare, gpu, second_gpu):
    with second_gpu:
        y = gpu.xp.empty(1)
    with pytest.raises(TypeError, match=r"one GPU, got GPUs \[0, 1\]"):
        multiply(declare, gpu.xp.ones(1), y)


def test_the_index_type_follows_sizes_and_window_positions(launch):
    def array(size):
        return outline((size,), np.float64)

    ones, zeros = (1, 1, 1), (0, 0, 0)
    window = Window(1, ones, ones, ones, ones, ones, zeros, zeros)
    dilated = window._replace(kernel=(1, 1, 2**16), dilation=(1, 1, 2**16))
    adaptive = AdaptiveWindow(1, (1, 1, 2**16), (1, 1, 2**16))
    assert launch.index_type(array(2**30 - 1), 2**30 - 1, window, 1e30, None) is np.int32
    for value in (array(2**30), 2**30, -(2**30), dilated, adaptive, (1, (dilated,))):
        assert launch.index_type(1, value) is np.int64


def test_alignment_follows_the_view(launch):
    x = outline((8,), np.float32)
    assert launch.is_aligned(16, x, x[4:])
    assert not launch.is_aligned(16, x, x[1:])
