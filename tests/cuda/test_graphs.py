"""Operators and whole networks are captured in CUDA graphs, which replay on new values."""

from dataclasses import replace

import numpy as np
import pytest

import cupyops
from benchmarks.contenders.graphs import capture_cupy
from benchmarks.workloads import load
from tests.boxes.cases import NMS
from tests.cuda.graphs import assert_network_replays, blank_out
from tests.cuda.rehearsal import Rehearsal, assert_agree
from tests.operators.catalogue import CATALOGUE

# cuBLAS cannot be captured through CuPy, and NMS reads its result's length.
CAPTURABLE = [
    call.astype(np.float32)
    for call in CATALOGUE
    if call.label == "depthwise" or not ("weight" in call.inputs or call.stem in NMS)
]
(RESNET,) = (workload for workload in load("networks") if workload.name == "resnet18")


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("call", CAPTURABLE, ids=str)
def test_a_captured_graph_replays_on_new_values(call, deterministic, gpu):
    with (
        cupyops.using_config("check_values", False),
        cupyops.using_config("deterministic", deterministic),
    ):
        rehearsal = Rehearsal(call, gpu)
        expected = rehearsal.fetch()
        restore = blank_out(rehearsal)
        replay = capture_cupy(rehearsal.run)
    replay()
    restore()
    assert_agree(rehearsal.fetch(replay()), expected)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_narrow_resnets_inference_is_one_graph(dtype, gpu):
    narrow = replace(RESNET, input=(1, 3, 19, 17), params={"width": 4}, dtype=dtype)
    assert_network_replays(narrow, gpu, launches=1)
