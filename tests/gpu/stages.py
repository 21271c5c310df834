"""The stages of the tests on a GPU, each one pytest process with a log."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.cuda.runtime import why_no_gpu
from tests.families import FAMILIES

ROOT = Path(__file__).parents[2]
LOGS = ROOT / "build" / "gpu-tests"
ALL_WELL = "pytest came to its end with no failure."

# The least GPU memory for a worker, and how much of that its context and libraries may take.
WORKER_BYTES, CONTEXT_BYTES = 3 * 2**30, 2**30
# These test the tools that stand in for a GPU, and never touch a real one.
HOST_ONLY = ("counting", "counts_command", "nvrtc", "runner", "runtime", "stages", "standin")
PYTEST = (
    *(sys.executable, "-u", "-m", "pytest", "-p", "tests.gpu.plugin", "-m", "not cpu"),
    *("-v", "--durations=20", "--continue-on-collection-errors"),
    "--override-ini=faulthandler_timeout=120",  # shows where a test hangs
)
MEMCHECK = (
    "--tool=memcheck",
    "--error-exitcode=86",
    "--padding=512",  # or an overrun could land in the next array
    "--destroy-on-device-error=kernel",
    "--show-backtrace=device",
    "--target-processes=all",
    "--max-connections=32",
    "--report-api-errors=no",  # Libraries probe with calls that fail. CuPy raises on the rest.
)


class Unavailable(Exception):
    """A stage needs a tool that this machine lacks."""


@dataclass(frozen=True)
class Stage:
    arguments: tuple[str, ...]
    most_workers: int = 1
    launcher: tuple[str, ...] = ()

    def run(self, options, free_bytes, log):
        """Run with the user's pytest options, and return the exit status."""
        workers = min(self.most_workers, _cores(), free_bytes // WORKER_BYTES)
        command, variables = [*self.launcher, *PYTEST, *self.arguments], {}
        if not find_spec("xdist"):
            command += options
        elif workers > 1:
            command += [f"-n{workers}", "--dist=worksteal", *options]
            variables = _share_of_the_machine(free_bytes // workers)
        else:
            command += [*options, "-n0"]  # Last, since there is no room for a second worker.
        return _run_logged(command, os.environ | variables, log)


def suite():
    paths = [f"tests/{folder}" for folder in ("autograd", "operators", *FAMILIES, "cuda", "gpu")]
    ignored = [f"--ignore=tests/cuda/test_{name}.py" for name in HOST_ONLY]
    return Stage((*paths, *_adapter_tests(), *ignored), most_workers=16)


def large():
    return Stage(("tests/large/test_far_end.py",))


def sanitize():
    every_variant = "tests/cuda/test_variants.py::test_a_case_agrees_with_the_cpu"
    # With no driver the sanitizer starts no program, so a rehearsal goes without it.
    launcher = () if why_no_gpu() else (_find_sanitizer(), *MEMCHECK)
    return Stage((every_variant, "--no-memory-pool"), most_workers=8, launcher=launcher)


STAGES = {describe.__name__: describe for describe in (suite, large, sanitize)}


def _adapter_tests():
    if not _imports("torch"):
        print("PyTorch does not import, so its adapter is not tested.")
        return []
    files = sorted(ROOT.glob("tests/peers/test_torch_adapter*.py"))
    if not _imports("torchvision"):
        files = [file for file in files if "import torchvision" not in file.read_text("utf-8")]
    return list(map(str, files))


def _find_sanitizer():
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
    tool = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if tool is None:
        raise Unavailable(f"compute-sanitizer is neither on PATH nor in {toolkit}")
    return tool


def _cores():
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()


def _imports(module):
    command = [sys.executable, "-c", f"import {module}"]
    return subprocess.run(command, capture_output=True).returncode == 0


def _share_of_the_machine(gpu_bytes):
    """Give a worker one thread, and make its pool release what it hoards beyond its share."""
    threads = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
    return threads | {"CUPY_GPU_MEMORY_LIMIT": str(gpu_bytes - CONTEXT_BYTES)}


def _run_logged(command, variables, log):
    """Copy output as it comes, not by lines: a test's line ends only when the test does."""
    log.parent.mkdir(parents=True, exist_ok=True)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with (
        log.open("wb", buffering=0) as file,
        subprocess.Popen(command, cwd=ROOT, env=variables, **pipes) as process,
    ):
        while output := process.stdout.read1():
            file.write(output)
            sys.stdout.buffer.write(output)
            sys.stdout.flush()
    # The sanitizer can exit with 0 though its program died.
    if process.returncode == 0 and ALL_WELL.encode() not in log.read_bytes():
        return pytest.ExitCode.INTERRUPTED
    return process.returncode
