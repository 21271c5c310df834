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

from tests.convolution.builders import conv_transpose
from tests.deformable.builders import deform_conv
from tests.devices import Device
from tests.operators.catalogue import CONVOLUTION, NMS, POOLING, ROI, select
from tests.operators.checks import assert_close, assert_matches_reference, gradients

MEMORY_CAP = 4 * 2**30
HANG_SECONDS = 60
HUGE = (2**31 - 2, 2**31 - 1, 2**31, 2**32 + 1, 2**63 - 1, 2**63)
SIZES = {
    "max_pool": ("kernel_size", "stride", "padding", "dilation"),
    "avg_pool": ("kernel_size", "stride", "padding", "divisor_override"),
    "max_unpool": ("kernel_size", "stride", "padding", "output_size"),
    "adaptive_max_pool": ("output_size",),
    "adaptive_avg_pool": ("output_size",),
    "conv": ("stride", "padding", "dilation"),
    "conv_transpose": ("stride", "padding", "dilation", "output_padding"),
    "deform_conv": ("stride", "padding", "dilation"),
    "roi_pool": ("output_size",),
    "ps_roi_pool": ("output_size",),
    "roi_align": ("output_size", "sampling_ratio"),
    "ps_roi_align": ("output_size", "sampling_ratio"),
}


def huge_sizes():
    """Make each subset of the sizes huge: a huge stride turns huge padding into a small result."""
    for call in select(*POOLING, *CONVOLUTION, *ROI):
        names = SIZES[call.family]
        subsets = (itertools.combinations(names, count + 1) for count in range(len(names)))
        for subset, value in itertools.product(itertools.chain(*subsets), HUGE):
            yield call.having(**dict.fromkeys(subset, value))
    for rank, value in itertools.product((2, 3), (2**28, 2**29 - 3, *HUGE[:2])):
        shape, kernel = (1, 2, *[3] * rank), (2,) * rank
        for names in (["stride"], ["stride", "padding"], ["stride", "padding", "dilation"]):
            yield deform_conv(shape, 2, kernel, **dict.fromkeys(names, value))
    for value in HUGE[:2]:  # one output each, so that the result is small
        yield conv_transpose((1, 2, 1, 1), 2, (2, 2), stride=value)
        yield conv_transpose((1, 2, 3, 3), 2, (2, 2), stride=value, padding=value)


def huge_boxes():
    for call, dtype in itertools.product(select(*ROI), (np.float32, np.float64)):
        call = call.having(boxes=call.constants["boxes"].astype(dtype))
        ratios = [{"sampling_ratio": n} for n in (-1, 3)] if "align" in call.name else [{}]
        for ratio, far in itertools.product(ratios, (2.0**32, 2.0**64, 1e30, 3e38)):
            yield call.having(spatial_scale=far, **ratio)
            yield call.having(spatial_scale=1 / far, **ratio)
            for start, end in ((0, far), (-far, far), (-far, 0), (far, far), (far, -far)):
                box = np.array([[1, *[start] * call.rank, *[end] * call.rank]], dtype)
                yield call.having(boxes=box, **ratio)
    for call in select("box_iou", *NMS):
        boxes = {key: a.astype(float) for key, a in call.constants.items() if "boxes" in key}
        yield call.having(**{key: 1e30 * a for key, a in boxes.items()})


def has_countless_samples(call):
    if "align" not in call.name or call.options.get("sampling_ratio", -1) > 0:
        return False
    starts, ends = np.split(call.constants["boxes"][:, 1:].astype(float), 2, axis=1)
    return (ends - starts).max() * call.options["spatial_scale"] > 1e6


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
