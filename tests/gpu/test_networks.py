"""Whole networks, at sizes that only a real GPU can afford."""

from dataclasses import replace

import pytest

from benchmarks.workloads import load
from tests.cuda.graphs import assert_network_replays

NETWORKS = {workload.name: workload for workload in load("networks")}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_a_resnets_inference_is_one_graph(name, dtype, real_gpu):
    assert_network_replays(replace(NETWORKS[name], dtype=dtype), real_gpu, launches=2)
