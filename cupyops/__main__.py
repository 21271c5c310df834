"""``python -m cupyops``: say what is installed, and check every operator on each back end."""

import argparse
import platform
import sys
from types import ModuleType

import numpy as np

import cupyops
from cupyops import cpu, self_check
from cupyops.cpu.simd import isa


def main() -> int:
    """Print the report, and return 1 if any check failed."""
    cupy, gpu = _find_gpu()
    openmp = "OpenMP" if cpu.has_openmp else "built without OpenMP"
    for label, value in {
        "cupyops": cupyops.__version__,
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "NumPy": np.__version__,
        "Instruction set": f"{isa.active()} (available: {', '.join(isa.available())})",
        "Threads": f"{cupyops.get_num_threads()} ({openmp})",
        "GPU": gpu,
    }.items():
        print(f"{label:<16} {value}")
    print("\nChecking values against NumPy, and two derivatives against finite differences.")
    passed = _check("CPU", np)
    if cupy is not None:
        passed &= _check("CUDA", cupy)
    return 0 if passed else 1


def _find_gpu() -> tuple[ModuleType | None, str]:
    """Return CuPy, if it has a GPU to run on, and a description of what was found."""
    try:
        import cupy

        properties = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
    except Exception as error:  # A broken CUDA installation fails in many ways.
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return None, "not used: install cupyops[cuda12] or cupyops[cuda13]"
        return None, f"not used: CuPy says {_summary(error)}"
    name, capability = properties["name"].decode(), f"{properties['major']}.{properties['minor']}"
    return cupy, f"{name}, compute capability {capability}, CuPy {cupy.__version__}"


def _check(label: str, xp: ModuleType) -> bool:
    """Run every case, with a mark for each, since a GPU compiles its kernels on first use."""
    print(f"{label:<5}", end="", flush=True)
    operators, failures = set(), {}
    for case in self_check.cases():
        operators.add(case.operator)
        try:
            self_check.check(case, xp)
        except Exception as error:  # One broken operator must not hide the others.
            failures[case.operator] = _summary(error)
            print("F", end="", flush=True)
        else:
            print(".", end="", flush=True)
    print(f" {len(operators) - len(failures)} of {len(operators)} operators passed")
    for operator, reason in failures.items():
        print(f"  FAILED {operator}: {reason}")
    return not failures


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


if __name__ == "__main__":
    argparse.ArgumentParser(prog="python -m cupyops", description=__doc__).parse_args()
    sys.exit(main())
