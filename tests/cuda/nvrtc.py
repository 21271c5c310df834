"""Compiling with CuPy's NVRTC, which needs no GPU.

``python -m tests.cuda.nvrtc [NAME]`` reports on each kernel whose name contains NAME, for sm_90.
"""

import functools
import io
import re
import sys
from typing import NamedTuple

from tests.cuda import real_cupy
from tests.cuda.cache import cached_file
from tests.cuda.kernels import declared_kernels, describe

ARCHITECTURES = (75, 90, 120)
# Registers are counted on this one. The others skip the optimiser, which takes most of the time.
OPTIMISED = 90
OPTIONS = (
    # What RawKernel passes.
    "--std=c++17",
    "-ftz=true",
    "--device-as-default-execution-space",
    # What the tests add.
    "--ptxas-options=-v",
    "--diag-suppress=177",  # Shared headers declare names that some files leave unused.
)


class CompileError(Exception):
    pass


class Usage(NamedTuple):
    registers: int
    shared_bytes: int
    stack_bytes: int
    spilled_bytes: int


def compile_source(source, architecture):
    """Return the resources that each kernel uses. A warning counts as an error."""
    options = (*OPTIONS, f"-arch=sm_{architecture}")
    if architecture != OPTIMISED:
        options += ("--Ofast-compile=max",)
    log = cached_file(
        (source, options, _versions()),
        ".log",
        lambda path: path.write_text(real_cupy.call(_compile, source, options)),
    ).read_text()
    if "warning" in log:
        raise CompileError(log)
    _, *parts = re.split(r"Compiling entry function '(\w+)'", log)
    return {name: _usage(text) for name, text in zip(parts[::2], parts[1::2], strict=True)}


def _usage(text):
    labels = ("registers", "bytes smem", "bytes stack frame", "bytes spill")
    return Usage(*(sum(map(int, re.findall(rf"(\d+) {label}", text))) for label in labels))


@functools.cache
def _versions():
    return real_cupy.call(_read_versions)


def _read_versions():
    import cupy

    return cupy.__version__, cupy.cuda.nvrtc.getVersion()


def _compile(source, options):
    import cupy

    options = cupy._core.core.assemble_cupy_compiler_options(options)
    log = io.StringIO()
    try:
        cupy.cuda.compiler._NVRTCProgram(source, "kernel.cu", method="cubin").compile(options, log)
    except cupy.cuda.compiler.CompileException as error:
        raise CompileError(error.get_message()) from None
    return log.getvalue()


def report(name=""):
    for kernel in declared_kernels():
        for variant in kernel.variants if name in kernel.entry else ():
            usage = compile_source(kernel.source(**variant), OPTIMISED)[kernel.entry]
            print(kernel.entry, describe(variant), usage)


if __name__ == "__main__":
    report(*sys.argv[1:])
