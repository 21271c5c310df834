"""NaN, infinities and huge numbers give the right answer or a clear error, never a crash."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.operators.catalogue import SPATIAL
from tests.operators.checks import assert_close, assert_matches_reference, gradients
from tests.operators.seeded import normal

WILD = (np.nan, np.inf, -np.inf, 1e30)
# These never multiply a pixel by zero, as weights and interpolation may.
UNWEIGHTED = [call for call in SPATIAL if not call.parameters.keys() & {"weight", "sampling_ratio"}]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
@pytest.mark.parametrize("kind", ["sizes", "boxes"])
def test_huge_arguments_under_a_memory_cap(device, kind, pytestconfig):
    # AddressSanitizer would otherwise abort where malloc returns null.
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":allocator_may_return_null=1"
    child = subprocess.run(
        [sys.executable, "-m", "tests.operators.extremes", device.name, kind],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"ASAN_OPTIONS": sanitizer},
        capture_output=True,
        text=True,
    )
    assert child.returncode == 0, f"{child.stdout.splitlines()[-1:]}\n{child.stderr}"


def with_wild_values(call, key, values):
    array = call.inputs[key].copy()
    where = np.random.default_rng(0).choice(array.size, len(values), replace=False)
    array.flat[where] = values
    return call.having(**{key: array})


@pytest.mark.parametrize("call", UNWEIGHTED, ids=str)
def test_wild_data_reaches_only_its_own_windows(device, call):
    call = with_wild_values(call.astype(np.float32), "input", WILD * 2)
    (y, *_), (expected, *_) = assert_matches_reference(call, device), call.expected()
    tame = np.abs(expected) < 1e10
    assert_close(y[tame], expected[tame])
    _, grads = gradients(call, device)
    assert np.isfinite(grads["input"]).all()


@pytest.mark.parametrize("wild", WILD)
@pytest.mark.parametrize("call", SPATIAL, ids=str)
def test_a_wild_image_leaves_the_rest_of_the_batch_alone(device, call, wild):
    call = call.astype(np.float32)
    expected = call.expected()[0]
    call.inputs["input"][0] = wild
    y = call.run(device)[0]
    others = call.constants["boxes"][:, 0] != 0 if "boxes" in call.constants else np.s_[1:]
    assert_close(y[others], expected[others])
    assert not (np.abs(y) < 1e10).all()


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("wild", WILD)
@pytest.mark.parametrize("call", UNWEIGHTED, ids=str)
def test_a_wild_upstream_gradient_reaches_only_its_own_pixels(device, call, wild, deterministic):
    call = call.astype(np.float32)
    (y, *_) = call.expected()
    one = np.zeros(y.shape)
    one.flat[y.argmax()] = 1
    reached = gradients(call, device, one)[1]["input"] != 0
    tame = normal(*y.shape)
    with cupyops.using_config("deterministic", deterministic):
        gx = gradients(call, device, np.where(one, wild, tame))[1]["input"]
    assert reached.any()
    assert_array_equal(~(np.abs(gx) < 1e10), reached)
    assert_close(gx[~reached], gradients(call, device, tame)[1]["input"][~reached])
