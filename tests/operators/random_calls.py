"""Running a check on random shapes, parameters, dtypes and layouts.

The draws are the same in every run. For a long campaign, set CUPYOPS_TEST_EXAMPLES to the number of
examples for each test; they are then fresh in each run, unless pytest has a --hypothesis-seed.
"""

import os
from dataclasses import dataclass

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.devices import Device
from tests.families import gathered
from tests.operators.catalogue import select
from tests.operators.checks import FLOATS
from tests.operators.layouts import contiguous, layouts

CAMPAIGN = int(os.environ.get("CUPYOPS_TEST_EXAMPLES", "0"))
# The host runner is about a hundred times slower than the CPU kernels.
EXAMPLES = {"cpu": 15, "cuda": 6}
WORK = {"cpu": 3_000_000, "cuda": 100_000}

STRATEGIES = dict(gathered("strategies", "STRATEGIES"))
DIFFERENTIABLE_STEMS = [stem for stem in STRATEGIES if any(call.inputs for call in select(stem))]


def for_all(stem, device, check):
    """Call ``check(call, device)`` on random calls, with each array put in a random layout."""

    @settings(
        max_examples=CAMPAIGN or EXAMPLES[device.name],
        derandomize=not CAMPAIGN,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(
        call=STRATEGIES[stem](stem, WORK[device.name]),
        dtype=st.sampled_from(["float32", *FLOATS]),
        layout=st.sampled_from([contiguous, *layouts(device)]),
    )
    def run(call, dtype, layout):
        check(call.astype(dtype), LaidOut(device.name, device.xp, layout))

    run()


@dataclass(frozen=True)
class LaidOut(Device):
    layout: object

    def put(self, array):
        return self.layout(Device(self.name, self.xp), array)
