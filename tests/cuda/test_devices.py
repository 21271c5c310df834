"""Work stays on its input's device, and away from the host."""

from dataclasses import dataclass

import numpy as np
import pytest

import cupyops
from tests.boxes.cases import NMS, ROI
from tests.cuda.rehearsal import Rehearsal, assert_agree
from tests.cuda.standin.devices import Traffic, counting_traffic
from tests.devices import Device
from tests.operators.catalogue import CATALOGUE

CALLS = [call.astype(np.float32) for call in CATALOGUE]


@dataclass(frozen=True)
class Elsewhere(Device):
    """Puts arrays on a GPU that is not current, as strided views that kernels must first copy."""

    place: object

    def put(self, array):
        with self.place:
            return self.xp.asarray(np.stack([array, array], axis=-1))[..., 0]

    def get(self, array):
        assert array.device.id == self.place.id
        return super().get(array)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("call", CALLS, ids=str)
def test_work_happens_on_the_device_of_the_input(call, deterministic, gpu, second_gpu):
    with cupyops.using_config("deterministic", deterministic):
        actual = Rehearsal(call, Elsewhere(gpu.name, gpu.xp, second_gpu)).fetch()
        assert gpu.xp.cuda.Device().id == 0
        assert_agree(actual, Rehearsal(call, gpu).fetch())


@pytest.mark.parametrize("call", [call for call in CALLS if len(call.arrays) > 1], ids=str)
def test_mixed_devices_are_refused(call, gpu, second_gpu):
    for key, array in call.arrays.items():
        with second_gpu:
            stray = gpu.put(array)
        for misplaced in (stray, array):
            with pytest.raises(TypeError, match=call.name):
                call(call.put(gpu) | {key: misplaced})


def traffic_of(function):
    with counting_traffic() as traffic:
        function()
    return traffic


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("call", CALLS, ids=str)
def test_unchecked_calls_leave_the_host_alone(call, deterministic, simulated_gpu):
    with (
        cupyops.using_config("check_values", False),
        cupyops.using_config("deterministic", deterministic),
    ):
        rehearsal = Rehearsal(call, simulated_gpu)
        # NMS must learn the length of its result.
        assert traffic_of(rehearsal.run) == Traffic(reads=int(call.stem in NMS))


@pytest.mark.parametrize("call", [call for call in CALLS if call.stem not in NMS], ids=str)
def test_checking_values_costs_one_read_and_backward_none(call, simulated_gpu):
    rehearsal = Rehearsal(call, simulated_gpu)
    forward_calls = 1 + rehearsal.order
    # A mask has no bad values, and running statistics are not checked.
    checked = any(not call.role(key).updated_if for key in call.constants.keys() - {"condition"})
    assert traffic_of(rehearsal.run) == Traffic(reads=forward_calls * checked)


@pytest.mark.parametrize("name", ROI)
def test_a_list_of_boxes_is_joined_on_its_device(name, simulated_gpu, second_gpu):
    elsewhere = Elsewhere(simulated_gpu.name, simulated_gpu.xp, second_gpu)
    x = elsewhere.put(np.ones((2, 4, 5, 5), np.float32))
    boxes = [elsewhere.put(np.array([[0, 0, 4, 4]] * count, np.float32)) for count in (1, 2)]
    with cupyops.using_config("check_values", False), counting_traffic() as traffic:
        y = getattr(cupyops, name)(x, boxes, 2)
    assert traffic == Traffic()
    np.testing.assert_allclose(elsewhere.get(y), 1, rtol=1e-6)
