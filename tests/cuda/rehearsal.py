"""A call and its derivatives, with every operand already on the device."""

import numpy as np

import cupyops
from tests.devices import Device
from tests.operators.checks import Operands, assert_close, derivative
from tests.operators.seeded import normal


class FullPrecision(Operands):
    """Draws cotangents that fill their dtype. Short ones would add up exactly, in any order."""

    def like(self, key, result):
        if key not in self:
            values = normal(*result.shape, seed=len(self)).astype(result.dtype)
            self[key] = cupyops.Variable(self.device.put(values))
        return self[key]


class Rehearsal:
    """Runs once when it is made, which uploads the cotangents and compiles the kernels."""

    def __init__(self, call, device, order=2):
        self.call, self.device = call, device
        self.order = order if call.inputs and call.dtype.kind == "f" else 0
        self.arrays = call.put(device)
        self.operands = FullPrecision(device, call.inputs if self.order else {})
        self.first_results = self.run()

    def run(self):
        """Give the results and their derivatives by name, as arrays on the device."""
        results = {f"result {i}": result for i, result in enumerate(self.call(self.arrays))}
        for order in range(1, self.order + 1):
            grads = derivative(self.call, self.arrays, self.operands, order)
            results |= {f"derivative {order} in {key}": g.array for key, g in grads.items()}
        return results

    def fetch(self, results=None):
        results = self.first_results if results is None else results
        return {key: self.device.get(result) for key, result in results.items()}


def assert_agree(actual, expected):
    assert actual.keys() == expected.keys()
    for key, result in actual.items():
        assert result.dtype == expected[key].dtype, key
        if result.dtype.kind == "f":
            assert_close(result, expected[key], what=key)
        else:
            np.testing.assert_array_equal(result, expected[key], err_msg=key)


def assert_agrees_with_cpu(call, gpu, order=2):
    expected = Rehearsal(call, Device.named("cpu"), order).fetch()
    assert_agree(Rehearsal(call, gpu, order).fetch(), expected)
