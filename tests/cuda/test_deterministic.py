"""The order in which blocks and threads run changes no bit, if that is asked for."""

import numpy as np
import pytest

import cupyops
from tests.cuda.host.runner import shuffled
from tests.cuda.rehearsal import Rehearsal, assert_agree
from tests.families import gathered
from tests.operators.catalogue import CATALOGUE
from tests.operators.checks import FLOATS

# Many terms fall on each element of these gradients.
CROWDED = gathered("cuda_cases", "crowded")


def outcomes(call, gpu, deterministic):
    """Count the different results that a few orders give."""
    with cupyops.using_config("deterministic", deterministic):
        rehearsal = Rehearsal(call, gpu)
        runs = [rehearsal.fetch()]
        for seed in (1, 2):
            with shuffled(seed):
                runs.append(rehearsal.fetch(rehearsal.run()))
    return len({b"".join(result.tobytes() for result in run.values()) for run in runs})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("call", CATALOGUE, ids=str)
def test_every_operator_repeats_its_bits(call, dtype, gpu):
    assert outcomes(call.astype(dtype), gpu, deterministic=True) == 1


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("call", CROWDED, ids=str)
def test_crowded_scatters_repeat_their_bits_and_keep_their_precision(call, dtype, gpu):
    call = call.astype(dtype)
    assert outcomes(call, gpu, deterministic=True) == 1
    expected = Rehearsal(call, gpu).fetch()
    with cupyops.using_config("deterministic", True):
        assert_agree(Rehearsal(call, gpu).fetch(), expected)


@pytest.mark.parametrize("call", CROWDED, ids=str)
def test_without_the_setting_the_order_shows(call, simulated_gpu):
    """Sums are float64, so rounding them to a narrower dtype nearly always hides it."""
    assert outcomes(call.astype(np.float64), simulated_gpu, deterministic=False) > 1
