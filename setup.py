"""Build the CPU kernels. All other metadata is in pyproject.toml.

CUPYOPS_BUILD_ISAS names the one instruction set to build, or with "all" adds those that exist only
to be tested. CUPYOPS_BUILD_SANITIZED=1 builds with AddressSanitizer and UBSan.
CUPYOPS_BUILD_UNOPTIMIZED=1 builds slow kernels quickly, to test the packaging.
"""

import copy
import os
import platform
import runpy
import sys
import tempfile
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

CPU = Path("cupyops/cpu")
HEADERS = sorted(map(str, CPU.rglob("*.hpp")))
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
SANITIZED = os.environ.get("CUPYOPS_BUILD_SANITIZED") == "1"
UNOPTIMIZED = os.environ.get("CUPYOPS_BUILD_UNOPTIMIZED") == "1"
LINK_FLAGS = SANITIZERS if SANITIZED else []
FLAGS = ["-std=c++17", "-fvisibility=hidden", "-fno-trapping-math", "-fno-math-errno"]
# Or a short loop's speed would change by a tenth with the length of the code before it.
FLAGS += ["-falign-loops=64"]
# Python's own flags define signed overflow, which would hide it from the sanitizer.
FLAGS += ["-O1", "-g1", "-fno-wrapv", *SANITIZERS] if SANITIZED else ["-O3", "-g0"]
FLAGS += ["-O0", "-DFOR_TESTING"] if UNOPTIMIZED else []


def vector_loops() -> list[Extension]:
    """Describe one module of inner loops for each instruction set of this architecture."""
    on_x86 = platform.machine().lower() in ("x86_64", "amd64")
    wanted = os.environ.get("CUPYOPS_BUILD_ISAS")
    return [
        Extension(
            f"cupyops.cpu.simd.{isa.name}",
            [str(CPU / "simd/module.cpp")],
            depends=HEADERS,
            include_dirs=[str(CPU)],
            define_macros=[("INSTRUCTION_SET", isa.name), ("VECTOR_BYTES", str(isa.vector_bytes))],
            extra_compile_args=[
                *FLAGS,
                "-ffp-contract=fast",
                "-Wno-psabi",
                # Emulated and sanitized vectors are slow to optimise.
                *(["-O1", "-DFOR_TESTING"] if isa.for_testing or SANITIZED else []),
                *(f"-m{feature}" for feature in isa.features),
            ],
            extra_link_args=LINK_FLAGS,
        )
        for isa in runpy.run_path(str(CPU / "simd/isa.py"))["INSTRUCTION_SETS"]
        if on_x86 or not isa.features
        if (wanted in ("all", isa.name) if wanted else not isa.for_testing)
    ]


def kernels() -> list[Extension]:
    """Describe the Cython modules. Their box geometry must not use fused multiply-add."""
    return [
        Extension(
            ".".join(source.with_suffix("").parts),
            [str(source)],
            depends=[
                str(header)
                for folder in ("simd", source.relative_to(CPU).parts[0])
                for header in (CPU / folder).rglob("*.hpp")
            ],
            language="c++",
            include_dirs=[str(CPU), numpy.get_include()],
            define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
            extra_compile_args=[*FLAGS, "-ffp-contract=off", "-Wno-unused-function"],
            extra_link_args=LINK_FLAGS,
        )
        for source in sorted(CPU.rglob("*.pyx"))
    ]


def translate(extension: Extension) -> None:
    """Turn a module's Cython into C++. Only a build needs this, not an sdist."""
    directives = {"language_level": 3, "cdivision": True, "auto_pickle": False}
    (translated,) = cythonize(
        [extension], build_dir="build/cython", quiet=True, compiler_directives=directives
    )
    extension.sources = translated.sources


class BuildKernels(build_ext):
    """Builds in parallel, and with OpenMP where the compiler has it."""

    def build_extensions(self) -> None:
        """Translate the Cython and add the OpenMP flags, then build."""
        openmp = ["-fopenmp"] if self.has_openmp() else []
        if not openmp:
            print("warning: no OpenMP found; cupyops will use one CPU thread", file=sys.stderr)
        for extension in self.extensions:
            translate(extension)
            extension.extra_compile_args = extension.extra_compile_args + openmp
            extension.extra_link_args = extension.extra_link_args + openmp
        self.parallel = self.parallel or min(os.cpu_count() or 1, 8)
        super().build_extensions()

    def build_extension(self, ext: Extension) -> None:
        """Build in a folder of the module's own, since the vector loops share one source."""
        builder = copy.copy(self)
        builder.build_temp = os.path.join(self.build_temp, ext.name)
        build_ext.build_extension(builder, ext)

    def has_openmp(self) -> bool:
        """Try to build a program that uses OpenMP."""
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.cpp")
            source.write_text("#include <omp.h>\nint main() { return omp_get_thread_num(); }\n")
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=["-fopenmp"])
                self.compiler.link_executable(
                    objects, "probe", folder, extra_postargs=["-fopenmp"], target_lang="c++"
                )
            except (CompileError, LinkError):
                return False
        return True


setup(ext_modules=vector_loops() + kernels(), cmdclass={"build_ext": BuildKernels})
