"""Say which CPU kernels to build, and with what flags. All other metadata is in pyproject.toml.

By default the vector loops are built for every instruction set that users have. CUPYOPS_BUILD_ISAS
may name one, or be "native" for this processor's, or "all" to add those that exist to be tested.
CUPYOPS_BUILD_SANITIZED=1 builds with AddressSanitizer and UBSan.
CUPYOPS_BUILD_UNOPTIMIZED=1 builds slow kernels quickly, to test the packaging.
"""

import os
import platform
import runpy
import sys
from pathlib import Path
from typing import Any

import numpy
from numpy._core._multiarray_umath import __cpu_features__
from setuptools import Extension, setup

# Neither is importable while pip builds.
INSTRUCTION_SETS = runpy.run_path("cupyops/cpu/simd/isa.py")["INSTRUCTION_SETS"]
BuildKernels = runpy.run_path("tools/build_kernels.py")["BuildKernels"]

CPU = Path("cupyops/cpu")
SANITIZED = os.environ.get("CUPYOPS_BUILD_SANITIZED") == "1"
UNOPTIMIZED = os.environ.get("CUPYOPS_BUILD_UNOPTIMIZED") == "1"
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
LINK_FLAGS = SANITIZERS if SANITIZED else []
FLAGS = ["-std=c++17", "-fvisibility=hidden", "-fno-trapping-math", "-fno-math-errno"]
# Or a short loop's speed would change by a tenth with the length of the code before it.
FLAGS += ["-falign-loops=64"]
# Python's own flags define signed overflow, which would hide it from the sanitizer.
FLAGS += ["-g1", "-fno-wrapv", *SANITIZERS] if SANITIZED else ["-g0"]
FLAGS += ["-O0", "-DFOR_TESTING"] if UNOPTIMIZED else ["-O1" if SANITIZED else "-O3"]


def instruction_sets() -> list[Any]:
    """Choose the instruction sets to build."""
    on_x86 = platform.machine().lower() in ("x86_64", "amd64")
    possible = [isa for isa in INSTRUCTION_SETS if on_x86 or not isa.features]
    usual = [isa for isa in possible if not isa.for_testing]
    # One that was built here before is kept up to date, since it could still be chosen.
    built = [isa for isa in possible if any((CPU / "simd").glob(f"{isa.name}.*.so"))]
    fastest = [isa for isa in usual if all(map(is_native, isa.features))][-1]
    choices = {"": usual, "all": possible, "native": list(dict.fromkeys([fastest, *built]))}
    choices |= {isa.name: [isa] for isa in possible}
    wanted = os.environ.get("CUPYOPS_BUILD_ISAS", "")
    if wanted not in choices:
        names = ", ".join(filter(None, choices))
        sys.exit(f"error: expected CUPYOPS_BUILD_ISAS to be one of {names}, got {wanted!r}")
    return choices[wanted]


def is_native(feature: str) -> bool:
    """Tell whether this processor has an x86 feature, which NumPy has found out."""
    return bool(__cpu_features__.get("FMA3" if feature == "fma" else feature.upper()))


def vector_loops(isa: Any) -> Extension:
    """Describe one instruction set's module of inner loops."""
    return Extension(
        f"cupyops.cpu.simd.{isa.name}",
        [str(CPU / "simd/module.cpp")],
        depends=headers("."),
        include_dirs=[str(CPU)],
        define_macros=[("INSTRUCTION_SET", isa.name), ("VECTOR_BYTES", str(isa.vector_bytes))],
        extra_compile_args=[
            *FLAGS,
            "-Wno-psabi",
            *(f"-m{feature}" for feature in isa.features),
            # Emulated and sanitized vectors are slow to optimise.
            *(["-O1", "-DFOR_TESTING"] if isa.for_testing or SANITIZED else []),
        ],
        extra_link_args=LINK_FLAGS,
    )


def kernel(source: Path) -> Extension:
    """Describe a Cython module. Box geometry must not use fused multiply-add."""
    return Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        depends=headers("simd", source.relative_to(CPU).parts[0]),
        language="c++",
        include_dirs=[str(CPU), numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=[*FLAGS, "-ffp-contract=off", "-Wno-unused-function"],
        extra_link_args=LINK_FLAGS,
    )


def headers(*folders: str) -> list[str]:
    """List the C++ headers under some folders of the CPU back end."""
    return sorted(str(path) for folder in folders for path in (CPU / folder).rglob("*.hpp"))


modules = [*map(vector_loops, instruction_sets()), *map(kernel, sorted(CPU.rglob("*.pyx")))]
setup(ext_modules=modules, cmdclass={"build_ext": BuildKernels})
