"""Every variant of every kernel runs, and agrees with the CPU."""

import functools
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

import cupyops
from tests.boxes.builders import box_iou, nms, roi
from tests.convolution.builders import conv
from tests.cuda.kernels import declared_kernels, describe, launch_module
from tests.cuda.rehearsal import assert_agrees_with_cpu
from tests.cuda.spying import cuda_module
from tests.deformable.builders import deform_conv
from tests.devices import Device
from tests.operators.calls import Call
from tests.operators.catalogue import CATALOGUE, ROI
from tests.operators.checks import FLOATS
from tests.pooling.builders import pool, unpool

launch = launch_module()
LIMITS = {
    "natural": {"MAX_GRID": launch.MAX_GRID},
    "64-bit": {"MAX_NARROW_INDEX": -1},
    "small grid": {"MAX_GRID": (2, 2, 2)},
}


class Case(NamedTuple):
    call: Call
    limits: str
    deterministic: bool = False

    def __str__(self):
        dtypes = "-".join(dict.fromkeys(str(array.dtype) for array in self.call.arrays.values()))
        return f"{self.call}-{dtypes}-{self.limits}{'-deterministic' * self.deterministic}"


def tiled_calls():
    """Reach each window that is a compile-time constant."""
    for depth, side, step in cuda_module("pooling.maximum_tiles").WINDOWS:
        window = {"kernel_size": (depth, side, side), "stride": (min(depth, step), step, step)}
        for indices in (False, True):
            yield pool("max_pool3d", (3, 5, 14, 23), return_indices=indices, **window)
    for width, windows in cuda_module("convolution.direct").TILED_WINDOWS.items():
        for side, step in windows:
            options = {"groups": 2, "stride": step, "padding": side // 2}
            yield conv((2, 2 * width, 14, 23), 2 * width, (side, side), **options)


def other_calls():
    """Reach the kernels that the catalogue's small shapes do not."""
    for name in ("adaptive_max_pool2d", "adaptive_avg_pool2d"):
        yield pool(name, (3, 24, 25), output_size=1)
    for rank in (2, 3):
        yield deform_conv((2, 8, *(4,) * rank), 3, (2,) * rank)
    for name in ("roi_pool", "roi_align"):
        yield roi(name, (2, 72, 5, 6), 9, output_size=2)
        yield roi(name, (2, 3, 5, 6), 9, np.float64, output_size=2)
    yield conv((2, 2, 5, 6), 2, (2, 2), groups=2)
    unpooling = unpool(2, (3, 4, 5), kernel_size=2)
    yield unpooling.having(indices=unpooling.constants["indices"].astype(np.int32))


def integer_calls():
    for dtype in [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]:
        call = pool("adaptive_max_pool2d", (3, 24, 25), output_size=1, return_indices=True)
        yield call.having(input=np.abs(20 * call.inputs["input"]).astype(dtype))
    yield unpool(2, (3, 4, 5), kernel_size=2).astype(np.int8)


def all_cases():
    floating = [call for call in (*CATALOGUE, *other_calls()) if call.inputs]
    calls = [call.astype(dtype) for call in floating for dtype in FLOATS]
    calls += [*integer_calls(), *(call for call in CATALOGUE if not call.inputs)]
    for rank in (2, 3):
        calls += [box_iou(rank, 40, 30, np.float64), nms(rank, 99, 2, np.float64)]
    tiled = [call.astype(dtype) for call in tiled_calls() for dtype in FLOATS[:2]]
    scatters = [call for call in calls if call.family in (*ROI, "deform_conv")]
    return [
        *(Case(call, "natural") for call in calls + tiled),
        *(Case(call, "64-bit") for call in calls),
        *(Case(call, "small grid") for call in calls + tiled if call.dtype == np.float32),
        *(Case(call, "64-bit", deterministic=True) for call in scatters),
    ]


CASES = all_cases()


@functools.cache
def run(number):
    """Check a case, and return the source and entry of each launch."""
    call, limits, deterministic = CASES[number]
    with (
        mock.patch.multiple(launch, **LIMITS[limits]),
        mock.patch.object(launch, "_raw_kernel", wraps=launch._raw_kernel) as raw_kernel,
        cupyops.using_config("deterministic", deterministic),
    ):
        assert_agrees_with_cpu(call, Device.named("cuda"), order=1)
    return {launched.args for launched in raw_kernel.call_args_list}


@pytest.mark.parametrize("number", range(len(CASES)), ids=map(str, CASES))
def test_a_case_agrees_with_the_cpu(number):
    launches = run(number)
    if CASES[number].limits == "64-bit":
        assert all("using Index = long long;" in source for source, _ in launches)


def test_every_variant_of_every_kernel_was_run():
    # This runs whichever cases its own process has not, so it needs no other test.
    launches = set().union(*map(run, range(len(CASES))))
    never_run = [
        f"{kernel.entry}({describe(variant)})"
        for kernel in declared_kernels()
        for variant in kernel.variants
        if (kernel.source(**variant), kernel.entry) not in launches
    ]
    assert not never_run, "\n".join(never_run)
