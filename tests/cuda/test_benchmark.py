"""The benchmark's own contenders and its clock, on CuPy arrays."""

from dataclasses import replace

import pytest

import cupyops
from benchmarks import worker
from benchmarks.contenders import COLUMNS, OURS, REFERENCE
from benchmarks.tolerances import fault
from benchmarks.workloads import load
from tests.cuda.spying import cuda_module

TINY = {workload.name: workload for workload in load("tiny")}
DENSE = replace(TINY["tiny-conv"], input=(1, 17, 4, 4), weight=(2, 17, 3, 3))


@pytest.fixture(autouse=True)
def _the_dense_method_is_restored(monkeypatch):
    methods = cuda_module("convolution.methods")
    monkeypatch.setattr(methods, "IMPLICIT_DTYPES", methods.IMPLICIT_DTYPES)


def results(contender, workload):
    worker.start(contender, True, cupyops.get_num_threads())
    return worker.prepare(workload, "train")[0]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("contender", "workload"),
    [(OURS, TINY["tiny-roi-align"]), (OURS, TINY["tiny-deform-conv"]), (COLUMNS, DENSE)],
    ids=["boxes", "offsets", "columns"],
)
def test_a_row_is_checked_and_timed(contender, workload, dtype):
    workload = replace(workload, dtype=dtype)
    expected = results(REFERENCE, workload)
    assert fault(contender, workload, results(contender, workload), expected, gpu=True) is None
    assert worker.take_turn(workload, True, 0) > 0
    worker.forget()
