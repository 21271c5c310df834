"""On a GPU, work is queued behind the check of values before anything waits for that."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

import cupyops
from cupyops.autograd.primitive import Primitive
from tests.boxes.cases import NMS, ROI
from tests.cuda.spying import cupy_routines, launches
from tests.cuda.standin import routines
from tests.cuda.standin.array import ndarray
from tests.cuda.standin.streams import Event
from tests.operators.catalogue import select

CALLS = [call.astype(np.float32) for call in select(*ROI, "box_iou", *NMS)]
CHECKS = {"first_bad_box", "mark_beyond"}


@contextmanager
def timeline():
    """Give a list that holds, after the block, its launches and its dealings with the host."""

    def noting(owner, name, describe):
        original = getattr(owner, name)

        def run(*arguments, **options):
            found.append(describe(**options))
            return original(*arguments, **options)

        return mock.patch.object(owner, name, run)

    steps = []
    with (
        launches() as found,
        noting(ndarray, "get", lambda blocking=True, **_: "read" if blocking else "copy"),
        noting(Event, "record", lambda: "record"),
        noting(Event, "synchronize", lambda: "wait"),
    ):
        yield steps
    for each in found:
        step = each if isinstance(each, str) else "check" if each.entry in CHECKS else "work"
        if step not in ("check", "work") or steps[-1:] != [step]:
            steps.append(step)


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_only_the_check_is_waited_for_and_only_after_the_work_is_queued(call, simulated_gpu):
    arrays = call.put(simulated_gpu)
    with timeline() as steps, cupy_routines() as used:
        call(arrays)
    assert steps == ["check", "copy", "record", "work", "wait"]
    reductions = {"count_nonzero", "accumulate", *routines.SELECTIONS}
    assert not reductions & {routine.name for routine in used}


def test_the_check_is_waited_for_even_if_the_work_fails(simulated_gpu):
    boxes = simulated_gpu.put(np.ones((2, 4), np.float32))
    failing = mock.patch.object(Primitive, "launch", side_effect=MemoryError)
    with timeline() as steps, failing, pytest.raises(MemoryError):
        cupyops.box_iou(boxes, boxes)
    assert steps == ["check", "copy", "record", "wait"]


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_the_cpu_does_no_work_on_bad_values(call, cpu):
    spoilt = {key: np.full(x.shape, np.nan) for key, x in call.constants.items()}
    with mock.patch.object(Primitive, "launch") as work, pytest.raises(ValueError, match="nan"):
        call.having(**spoilt).run(cpu)
    work.assert_not_called()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("row", [0, 63, 64, 69])
def test_the_first_bad_corner_of_the_first_bad_array_is_named(gpu, row, dtype):
    good, bad, worse = (np.zeros((70, 4), dtype) for _ in range(3))
    bad[row:, 3], worse[:] = -np.inf, np.nan
    for boxes1, boxes2, name in (good, bad, "boxes2"), (bad, worse, "boxes1"):
        with pytest.raises(ValueError, match=rf"expected {name} .* in row {row}$"):
            cupyops.box_iou(gpu.put(boxes1), gpu.put(boxes2))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_score_may_be_infinite_but_not_nan(device, dtype):
    boxes, scores = device.put(np.ones((3, 4), "f")), np.array([-np.inf, np.inf, 0], dtype)
    assert device.get(cupyops.nms(boxes, device.put(scores), 0.5)).tolist() == [1, 2, 0]
    scores[2] = np.nan
    with pytest.raises(ValueError, match=r"scores to be numbers, got nan in row 2$"):
        cupyops.nms(boxes, device.put(scores), 0.5)
