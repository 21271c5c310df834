"""Compiling CUDA source for the host with g++."""

import ctypes
import functools
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.cuda.cache import cached_file

FOLDER = Path(__file__).parent

COMMON_FLAGS = ("-std=c++17", "-shared", "-fPIC", "-pipe", "-fno-exceptions", f"-I{FOLDER}")
# Fortified longjmp refuses to change stacks.
RUNNER_FLAGS = ("-O2", "-U_FORTIFY_SOURCE", "-fcf-protection=none", "-Wl,-Bsymbolic")
CHECKS = (
    "thread,alignment,bounds,signed-integer-overflow,integer-divide-by-zero,shift-exponent,"
    "float-cast-overflow"
)
KERNEL_FLAGS = (
    "-Og",
    "-g1",
    "-w",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fno-stack-protector",
    "-fvisibility-inlines-hidden",
    "-fno-gnu-unique",
    "-Wl,-Bsymbolic",
    "--param=tsan-instrument-func-entry-exit=0",
    "-nostdlib",  # Leaves out the sanitizers' libraries: the runner has the hooks.
)
ENTRY = re.compile(r"__global__\s+void\s+(?:__launch_bounds__\((.*?)\)\s+)?(\w+)\s*\(", re.DOTALL)


class CompileError(Exception):
    pass


class Build(NamedTuple):
    """A way to watch kernels: the runner's file of access `hooks`, and how to compile for them."""

    hooks: str
    flags: tuple[str, ...]


CHECKED = Build("memory.cpp", (f"-fsanitize={CHECKS}",))


def entries(source):
    """Map the name of each kernel in the source to the arguments of its launch bounds."""
    return {name: bounds for bounds, name in ENTRY.findall(source)}


@functools.cache
def _runner_library(hooks):
    names = {path.name for path in FOLDER.glob("*.cpp")} - {CHECKED.hooks} | {hooks}
    return _build("".join(f'#include "{name}"\n' for name in sorted(names)), RUNNER_FLAGS, ())


class Module:
    """A source, loaded. Each kernel `name` comes with a `runner::Entry` called `entry_name`."""

    def __init__(self, source, build=CHECKED):
        exports = "".join(
            f'extern "C" const runner::Entry entry_{name} = '
            f"runner::entry<{name}>({name}{bounds and ', '}{bounds});\n"
            for name, bounds in entries(source).items()
        )
        exports += 'extern "C" const char anchor = 0;\n'
        text = f'#include "cuda.h"\n#include "entry.h"\n{source}\n{exports}'
        runner = _runner_library(build.hooks)
        self.path = _build(text, KERNEL_FLAGS + build.flags, (runner, "-lm", "-lc", "-lgcc"))
        # PyDLL keeps the GIL, and so lets one launch run at a time.
        self.runner = ctypes.PyDLL(str(runner))
        self.library = ctypes.CDLL(str(self.path))
        lines = _run("nm", "--print-size", "--demangle", "--defined-only", self.path).splitlines()
        symbols = [
            (match[4], match[3].lower(), int(match[1], 16), int(match[2], 16))
            for line in lines
            if (match := re.fullmatch(r"(\w+) (\w{2,}) (\w) (.*)", line))
        ]
        anchor = next(offset for name, _, offset, _ in symbols if name == "anchor")
        self.base = ctypes.addressof(ctypes.c_char.in_dll(self.library, "anchor")) - anchor
        self.shared_variables = [
            (name, self.base + offset, size)
            for name, kind, offset, size in symbols
            if kind in "bv" and offset % 65536 == 0
        ]
        # Code and constants lie below the first writable data.
        self.constants_size = min(offset for _, kind, offset, _ in symbols if kind == "d")

    def locate(self, return_address):
        """Give the file and line of a call, and of each function that it was inlined into."""
        offset = hex(return_address - self.base - 1)
        return _run("addr2line", "-ise", self.path, offset).splitlines()


load = functools.cache(Module)


@functools.cache
def _toolchain():
    files = sorted([*FOLDER.rglob("*.h"), *FOLDER.rglob("*.cpp")])
    return _run("g++", "--version") + "".join(path.read_text() for path in files)


def _build(source, flags, libraries):
    command = ("g++", *COMMON_FLAGS, *flags, "-xc++", "-", "-xnone", *libraries)
    key = (_toolchain(), command, source)
    return cached_file(key, ".so", lambda path: _run(*command, "-o", path, text=source))


def _run(*command, text=""):
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if result.returncode:
        raise CompileError(result.stderr)
    return result.stdout
