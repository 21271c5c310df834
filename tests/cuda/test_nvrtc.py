"""Every variant that can be launched compiles for a GPU, and keeps its values in registers."""

from importlib import resources

import numpy as np
import pytest

from tests.cuda import nvrtc
from tests.cuda.host.compiler import entries
from tests.cuda.kernels import declared_kernels, describe

KERNELS = declared_kernels()
# Kernels that share a source share its compilation, and so its test.
SOURCES = {
    kernel.source(**variant): (kernel.files[-1], variant)
    for kernel in KERNELS
    for variant in kernel.variants
}


def is_double(variant):
    return any(not isinstance(v, int) and np.dtype(v) == np.float64 for v in variant.values())


@pytest.mark.parametrize(
    "source", SOURCES, ids=[f"{file}-{describe(variant)}" for file, variant in SOURCES.values()]
)
def test_a_variant_compiles_and_stays_in_registers(source):
    usages = {number: nvrtc.compile_source(source, number) for number in nvrtc.ARCHITECTURES}
    for usage in usages.values():
        assert usage.keys() == entries(source).keys()
    for kernel in KERNELS:
        for variant in kernel.variants:
            if kernel.source(**variant) == source and not is_double(variant):
                usage = usages[nvrtc.OPTIMISED][kernel.entry]
                assert usage.stack_bytes == usage.spilled_bytes == 0, f"{kernel.entry}: {usage}"


def test_every_file_and_entry_is_declared():
    folder = resources.files("cupyops.cuda")
    files = [*folder.rglob("*.cu"), *folder.rglob("*.cuh")]
    names = {file.relative_to(folder).as_posix() for file in files}
    assert names == {name for kernel in KERNELS for name in kernel.files}
    written = {entry for file in files for entry in entries(file.read_text())}
    assert written == {kernel.entry for kernel in KERNELS}


def kernel_with(body, bounds=""):
    return f'extern "C" __global__ void {bounds} sample(float* x, int n) {{ {body} }}'


def test_what_only_a_host_compiler_accepts_is_refused():
    with pytest.raises(nvrtc.CompileError, match="INFINITY"):
        nvrtc.compile_source(kernel_with("*x = INFINITY;"), 90)


def test_a_warning_is_refused():
    with pytest.raises(nvrtc.CompileError, match="warning"):
        nvrtc.compile_source(kernel_with("float unset; *x = unset;"), 90)


def test_a_stack_frame_is_seen():
    body = "float local[64]; for (int i = 0; i < n; ++i) local[i] = x[i]; *x = local[n / 2];"
    assert nvrtc.compile_source(kernel_with(body), 90)["sample"].stack_bytes == 256


def test_a_spill_is_seen():
    unrolled = '_Pragma("unroll") for (int i = 0; i < 64; ++i)'
    body = (
        f"float sums[64] = {{}}; while (n--) {{ {unrolled} sums[i] += x[n * 64 + i]; }}"
        f"{unrolled} x[i] = sums[i];"
    )
    source = kernel_with(body, "__launch_bounds__(1024, 2)")
    assert nvrtc.compile_source(source, 90)["sample"].spilled_bytes > 0
