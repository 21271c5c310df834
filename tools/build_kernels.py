"""The command that compiles the CPU kernels. setup.py says which, and with what flags."""

import copy
import gc
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import threading
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension
from setuptools.command.build_ext import build_ext
from setuptools.modified import newer_group

# Each Cython module would otherwise parse these again, which is a third of its compilation.
COMMON_HEADER = "cupyops/cpu/runtime/precompiled.hpp"
DIRECTIVES = {
    "language_level": 3,
    "cdivision": True,
    # These leave out code that no kernel needs.
    "auto_pickle": False,
    "binding": False,
    "optimize.unpack_method_calls": False,
    # Unbound functions show `inspect` their parameters only through these.
    "embedsignature": True,
    "embedsignature.format": "clinic",
}
# With these after -O3, GCC compiles the Cython modules a quarter sooner, and they run as fast.
# The vector loops must keep all their passes: pooling and sampling would lose a fifth.
FEWER_PASSES = [
    *("-O2", "-fvect-cost-model=dynamic", "-funswitch-loops", "-fpeel-loops", "-fno-tree-vrp"),
    *("-fno-schedule-insns2", "-fno-gcse", "-fno-rerun-cse-after-loop", "-fno-ipa-icf"),
    *("-fno-tree-tail-merge", "-fno-crossjumping", "-fno-code-hoisting", "-fno-thread-jumps"),
]
# Its loop over nearest pixels would lose a fifth, so it takes neither those nor the common header.
FULLY_OPTIMIZED = {"cupyops.cpu.sampling.gathering"}


def is_cython(extension: Extension) -> bool:
    """Tell a module that is still to be translated from one of vector loops."""
    return extension.sources[0].endswith(".pyx")


class BuildKernels(build_ext):
    """Builds in parallel, with OpenMP where the compiler has it, and shows its progress."""

    def build_extensions(self) -> None:
        """Check the tools, and build what is out of date."""
        self.check_tools()
        openmp = ["-fopenmp"] if self.has_openmp() else []
        if not openmp:
            print("warning: no OpenMP found; cupyops will use one CPU thread", file=sys.stderr)
        is_clang = self.compiles("int version = __clang_major__;", "-c")
        for extension in self.extensions:
            flags = extension.extra_compile_args + openmp
            if not is_cython(extension):
                # With "fast", Clang fuses other products in each loop, and so an array's layout
                # would change its results' last bits. With "on", GCC before 14 fuses none.
                flags += ["-ffp-contract=on" if is_clang else "-ffp-contract=fast"]
            elif not is_clang and "-O3" in flags and extension.name not in FULLY_OPTIMIZED:
                flags += FEWER_PASSES
            extension.extra_compile_args = flags
            extension.extra_link_args = extension.extra_link_args + openmp
        self.parallel = self.parallel or min(os.cpu_count() or 1, 8)
        self.lock, self.has_header = threading.Lock(), False
        # Cython keeps most of what it allocates. Collecting, even at exit, would double its time.
        gc.disable()
        super().build_extensions()
        gc.freeze()

    def build_extension(self, ext: Extension) -> None:
        """Build in a folder of the module's own, since the vector loops share one source."""
        with self.lock:
            if translating := is_cython(ext):
                (translated,) = cythonize(
                    [ext], build_dir="build/cython", quiet=True, compiler_directives=DIRECTIVES
                )
                ext.sources = translated.sources
            built = self.get_ext_fullpath(ext.name)
            if not (self.force or newer_group(ext.sources + ext.depends, built, "newer")):
                return
            number, note = self.extensions.index(ext) + 1, "" if translating else " (the longest)"
            print(f"[{number}/{len(self.extensions)}] Compiling {ext.name}{note}", flush=True)
            if translating and ext.name not in FULLY_OPTIMIZED:
                ext.extra_compile_args = [*ext.extra_compile_args, "-include", self.header(ext)]
        builder = copy.copy(self)
        builder.build_temp = os.path.join(self.build_temp, ext.name)
        build_ext.build_extension(builder, ext)

    def header(self, ext: Extension) -> str:
        """Precompile the common header once, with the flags that its users share."""
        header = Path(self.build_temp, "precompiled.cpp")
        if not self.has_header:
            header.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(COMMON_HEADER, header)
            (compiled,) = self.compiler.compile(
                [str(header)],
                self.build_temp,
                ext.define_macros,
                ext.include_dirs,
                extra_preargs=["-x", "c++-header"],
                extra_postargs=ext.extra_compile_args,
            )
            os.replace(compiled, f"{header}.gch")  # where both GCC and Clang look
            self.has_header = True
        return str(header)

    def check_tools(self) -> None:
        """Stop with one line if the compiler or Python's headers are missing."""
        compiler = self.compiler.compiler_so_cxx[0]
        if not self.compiles("#include <optional>\nstd::optional<int> x;", "-std=c++17", "-c"):
            fault = "cannot compile C++17" if shutil.which(compiler) else "was not found"
            sys.exit(
                f"error: cupyops needs a C++ compiler, and {compiler} {fault}: "
                "install g++ or clang++, or name one in CXX"
            )
        if not any(Path(folder, "Python.h").exists() for folder in self.include_dirs):
            sys.exit(
                f"error: cupyops needs Python's headers, and {sysconfig.get_path('include')} has "
                f"no Python.h: install python{sysconfig.get_python_version()}-dev or python3-devel"
            )

    def has_openmp(self) -> bool:
        """Try to build a program that uses OpenMP."""
        program = "#include <omp.h>\nint main() { return omp_get_thread_num(); }"
        return self.compiles(program, "-fopenmp", *os.environ.get("LDFLAGS", "").split())

    def compiles(self, source: str, *flags: str) -> bool:
        """Try the C++ compiler on some source, and show none of its complaints."""
        with tempfile.TemporaryDirectory() as folder:
            command = [
                *self.compiler.compiler_so_cxx,
                "-xc++",
                "-",
                *flags,
                "-o",
                f"{folder}/probe",
            ]
            try:
                subprocess.run(command, input=source, text=True, capture_output=True, check=True)
            except (OSError, subprocess.CalledProcessError):
                return False
        return True
