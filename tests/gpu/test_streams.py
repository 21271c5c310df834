"""Work follows the current stream."""

import numpy as np
import pytest

import cupyops
from tests.cuda.graphs import blank_out
from tests.cuda.rehearsal import Rehearsal, assert_agree
from tests.operators.catalogue import CATALOGUE

CALLS = [call.astype(np.float32) for call in CATALOGUE]
SPIN = """extern "C" __global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
}"""


@pytest.fixture(autouse=True)
def _no_value_checks():
    with cupyops.using_config("check_values", False):
        yield


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_work_waits_its_turn_on_the_current_stream(call, real_gpu):
    cupy = real_gpu.xp
    rehearsal = Rehearsal(call, real_gpu)
    expected = rehearsal.fetch()
    restore = blank_out(rehearsal)
    with cupy.cuda.Stream(non_blocking=True):
        # A kernel on any other stream would start during this, and read zeros.
        cupy.RawKernel(SPIN, "spin")((1,), (1,), (np.int64(10**8),))
        restore()
        assert_agree(rehearsal.fetch(rehearsal.run()), expected)
