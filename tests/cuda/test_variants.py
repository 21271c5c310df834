"""Every variant of every kernel runs, and agrees with the CPU."""

import hashlib
import os
from typing import NamedTuple

import numpy as np
import pytest

import cupyops
from tests.cuda.kernels import declared_kernels, describe, launch_module
from tests.cuda.rehearsal import assert_agrees_with_cpu
from tests.cuda.spying import cuda_module, launches, replanned
from tests.devices import Device
from tests.families import gathered
from tests.operators.calls import Call
from tests.operators.catalogue import CATALOGUE, DIFFERENTIABLE
from tests.operators.checks import FLOATS

launch = launch_module()
implicit, methods = cuda_module("convolution.implicit"), cuda_module("convolution.methods")
LIMITS = {
    "natural": (launch, {"MAX_GRID": launch.MAX_GRID}),
    "64-bit": (launch, {"MAX_NARROW_INDEX": -1}),
    "small grid": (launch, {"MAX_GRID": (2, 2, 2)}),
    "columns": (methods, {"IMPLICIT_DTYPES": ()}),
    "small card": (implicit, {"FULL_CARD": 1}),
    "old card": (implicit, {"FULL_CARD": 1, "has_sound_tensor_cores": lambda *place: False}),
    "large old card": (implicit, {"has_sound_tensor_cores": lambda *place: False}),
}


class Case(NamedTuple):
    call: Call
    limits: str
    deterministic: bool = False

    def __str__(self):
        dtypes = "-".join(dict.fromkeys(str(array.dtype) for array in self.call.arrays.values()))
        return f"{self.call}-{dtypes}-{self.limits}{'-deterministic' * self.deterministic}"


def all_cases():
    # Between them, these reach the kernels and the dtypes that the catalogue does not.
    others, typed = (gathered("cuda_cases", name) for name in ("other_kernels", "other_dtypes"))
    calls = [call.astype(dtype) for call in (*DIFFERENTIABLE, *others) for dtype in FLOATS]
    calls += [*typed, *(call for call in CATALOGUE if not call.inputs)]
    # One for each window that is a compile-time constant.
    tiled = [call.astype(dtype) for call in gathered("cuda_cases", "tiled") for dtype in FLOATS[:2]]
    scattering = {call.stem for call in gathered("cuda_cases", "crowded")}
    scatters = [call for call in calls if call.stem in scattering]
    dense = [call.astype(dtype) for call in gathered("cuda_cases", "dense") for dtype in FLOATS[:2]]
    return [
        *(Case(call, limits) for call in dense for limits in LIMITS if limits != "64-bit"),
        *(Case(call, "natural") for call in calls + tiled),
        *(Case(call, "64-bit") for call in calls),
        *(Case(call, "small grid") for call in calls + tiled if call.dtype == np.float32),
        *(Case(call, "64-bit", deterministic=True) for call in scatters),
    ]


CASES = all_cases()


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    """A folder that all of this run's processes share, with what each finished case launched."""
    folder = tmp_path_factory.getbasetemp()
    folder = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "variants"
    folder.mkdir(exist_ok=True)
    return folder


def fingerprint(source, entry):
    return hashlib.sha256(f"{entry} {source}".encode()).hexdigest()


def run(number, notes):
    """Check a case, and note the variant of each launch."""
    call, limits, deterministic = CASES[number]
    module, changes = LIMITS[limits]
    with (
        replanned(module, **changes),
        launches() as found,
        cupyops.using_config("deterministic", deterministic),
    ):
        assert_agrees_with_cpu(call, Device.named("cuda"), order=1)
    if limits == "64-bit":
        assert all("using Index = long long;" in each.source for each in found)
    draft = notes / f"draft-{os.getpid()}"
    draft.write_text(" ".join({fingerprint(each.source, each.entry) for each in found}))
    draft.replace(notes / str(number))


@pytest.mark.parametrize("number", range(len(CASES)), ids=map(str, CASES))
def test_a_case_agrees_with_the_cpu(number, notes):
    if not (notes / str(number)).exists():
        run(number, notes)


def test_every_variant_of_every_kernel_was_run(notes):
    # This runs whichever cases no process has, so it needs no other test. It goes backwards, to
    # meet a process that is still at work.
    launched = set()
    for number in reversed(range(len(CASES))):
        if not (notes / str(number)).exists():
            run(number, notes)
        launched.update((notes / str(number)).read_text().split())
    never_run = [
        f"{kernel.entry}({describe(variant)})"
        for kernel in declared_kernels()
        for variant in kernel.variants
        if fingerprint(kernel.source(**variant), kernel.entry) not in launched
    ]
    assert not never_run, "\n".join(never_run)
