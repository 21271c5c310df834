"""No kernel computes on memory that it has not set.

Leftover integers read as subnormal numbers, on which Intel's processors are up to 70 times slower.
AMD's are not, but they raise the same flag, so this looks at the flag and not at the clock.
"""

import ctypes
import os
import platform
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from tests.boxes.builders import box_iou, nms
from tests.convolution.builders import conv, conv_transpose
from tests.convolution.test_cpu_methods import method, random_call  # noqa: F401
from tests.cpu import test_tiles
from tests.deformable.builders import deform_conv
from tests.operators.calls import Call
from tests.operators.catalogue import CATALOGUE
from tests.operators.checks import gradients
from tests.operators.real_data import with_data
from tests.operators.seeded import normal

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="reads a flag of x86")


@pytest.fixture(scope="session")
def computes_on_poison(tmp_path_factory):
    library = tmp_path_factory.mktemp("poison") / "poison.so"
    headers = [f"-I{folder}" for folder in (sysconfig.get_path("include"), np.get_include())]
    source = Path(__file__).with_name("poison.cpp")
    flags = ["-shared", "-fPIC", "-O1", "-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION", *headers]
    subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", library], check=True)
    function = ctypes.PyDLL(library).computes_on_poison
    function.argtypes, function.restype = [ctypes.py_object], ctypes.py_object
    return function


@pytest.fixture
def check(computes_on_poison, cpu, set_threads):
    set_threads(1)  # each thread has a flag of its own

    def check(call):
        for dtype in ("float32", "float64"):
            typed = call.astype(dtype)
            assert not computes_on_poison(lambda typed=typed: typed.run(cpu)), repr(typed)
            if call.inputs:
                backward = computes_on_poison(lambda typed=typed: gradients(typed, cpu))
                assert not backward, f"the gradients of {typed!r}"

    return check


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_one_unset_lane_is_noticed(computes_on_poison, dtype):
    def double(lanes_set):
        values = np.empty(16, dtype)
        values[:lanes_set] = 1
        values *= 2

    assert computes_on_poison(lambda: double(15))
    assert not computes_on_poison(lambda: double(16))


def other_calls():
    for rows, depth, outputs in (
        (5, 300, 1),
        (1, 7, 49),
        (200, 3, 20),
        (1, 1, 1),
        (2, 515, 37),
        (99, 3, 3),
    ):
        yield Call.of("linear", input=normal(rows, depth), weight=normal(outputs, depth))
    yield deform_conv((2, 64, 9, 9), 24, (3, 3), padding=1)
    yield conv_transpose((2, 40, 17, 18), 18, (3, 3), padding=1)
    yield with_data(conv((2, 35, 21, 22), 37, (3, 3), padding=1), "badly scaled")
    for count in (1, 17, 300):
        for dtype in (np.float32, np.float64):
            yield box_iou(2, 3, count, dtype)
            yield nms(3, count, dtype=dtype)


@pytest.mark.parametrize("call", [*CATALOGUE, *test_tiles.CALLS, *other_calls()], ids=repr)
def test_every_operator(call, check):
    check(call)


def test_each_method_of_convolution(method, check):  # noqa: F811
    rng = np.random.default_rng(0)
    for _ in range(40):
        check(random_call(rng, method == "depthwise"))
