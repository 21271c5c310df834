"""Work follows the current stream, and can be captured in a CUDA graph."""

import numpy as np
import pytest

import cupyops
from tests.boxes.cases import NMS
from tests.cuda.rehearsal import Rehearsal, assert_agree
from tests.operators.catalogue import CATALOGUE

CALLS = [call.astype(np.float32) for call in CATALOGUE]
# cuBLAS cannot be captured through CuPy, and NMS reads its result's length.
CAPTURABLE = [
    call
    for call in CALLS
    if call.label == "depthwise" or not ("weight" in call.inputs or call.stem in NMS)
]
SPIN = """extern "C" __global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
}"""


@pytest.fixture(autouse=True)
def _no_value_checks():
    with cupyops.using_config("check_values", False):
        yield


def blank_out(rehearsal):
    """Zero the operands, and return a function that restores them on the current stream."""
    arrays = [*rehearsal.arrays.values(), *(v.array for v in rehearsal.operands.values())]
    copies = [array.copy() for array in arrays]
    for array in arrays:
        array.fill(0)
    rehearsal.device.xp.cuda.Device().synchronize()

    def restore():
        for array, copy in zip(arrays, copies, strict=True):
            array[...] = copy

    return restore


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


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("call", CAPTURABLE, ids=str)
def test_a_captured_graph_replays_on_new_values(call, deterministic, real_gpu):
    stream = real_gpu.xp.cuda.Stream(non_blocking=True)
    with stream, cupyops.using_config("deterministic", deterministic):
        rehearsal = Rehearsal(call, real_gpu)
        expected = rehearsal.fetch()
        restore = blank_out(rehearsal)
        stream.begin_capture()
        try:
            results = rehearsal.run()
        finally:
            graph = stream.end_capture()
        graph.launch(stream)
        restore()
        graph.launch(stream)
        assert_agree(rehearsal.fetch(results), expected)
