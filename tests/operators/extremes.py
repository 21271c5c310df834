"""Try extreme arguments under a memory cap: ``python -m tests.operators.extremes DEVICE KIND``.

Each call must be right, or raise ValueError or MemoryError. This is a process of its own because
the cap cannot be lifted, and so that a crash or a hang fails one test and names its call.
"""

import faulthandler
import itertools
import resource
import sys
from pathlib import Path

import numpy as np

from tests.boxes.huge_boxes import has_countless_samples, huge_boxes
from tests.devices import Device
from tests.families import gathered
from tests.operators.catalogue import SPATIAL, select, sizes_of
from tests.operators.checks import assert_close, assert_matches_reference, gradients

MEMORY_CAP = 4 * 2**30
HANG_SECONDS = 60
HUGE = (2**31 - 2, 2**31 - 1, 2**31, 2**32 + 1, 2**63 - 1, 2**63)
COUNTS = ("divisor_override", "sampling_ratio")


def huge_sizes():
    """Make each subset of the sizes huge: a huge stride turns huge padding into a small result."""
    for call in SPATIAL:
        sizes = {*sizes_of(call), *COUNTS} - {"groups"}
        names = [key for key in call.parameters if key in sizes]
        subsets = (itertools.combinations(names, count + 1) for count in range(len(names)))
        for subset, value in itertools.product(itertools.chain(*subsets), HUGE):
            yield call.having(**dict.fromkeys(subset, value))
    yield from gathered("cases", "huge_calls", HUGE)


def check(call, device):
    try:
        if not call.inputs:
            call.run(device)
        else:
            y, grads = gradients(call, device)
    except MemoryError:
        return
    except ValueError as error:
        if str(error).startswith(f"{call.name}: "):
            return
        raise
    if has_countless_samples(call):  # almost all of which lie outside the image
        assert max(np.abs(y).max(), np.abs(grads["input"]).max()) < 1e-6
        return
    assert_matches_reference(call, device, floor=1)
    if call.inputs:
        without_bias = y - call.having(input=0 * call.inputs["input"]).expected()[0]
        total = without_bias[np.isfinite(y)].sum()
        assert_close(np.vdot(grads["input"], call.inputs["input"]), total, floor=100)


def cap_memory():
    """Allow `MEMORY_CAP` beyond what is mapped now: sanitizers and CUDA reserve terabytes."""
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    cap = pages * resource.getpagesize() + MEMORY_CAP
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))


def main(device_name, kind):
    faulthandler.enable()
    device = Device.named(device_name)
    select("conv")[0].run(device)
    cap_memory()
    for call in {"sizes": huge_sizes, "boxes": huge_boxes}[kind]():
        print(repr(call), call.constants.get("boxes", [""])[0], flush=True)
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        with np.errstate(invalid="ignore"):
            check(call, device)


if __name__ == "__main__":
    main(*sys.argv[1:])
