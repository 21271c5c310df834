"""``python -m cupyops`` passes on a sound installation, and fails on a broken one."""

import importlib
import re
import subprocess
import sys

import pytest

from cupyops import cpu, self_check
from cupyops.functions import operators
from tests.families import gathered

OPERATORS = operators.OPERATORS.keys() - gathered("cases", "NOT_SELF_CHECKED")


@pytest.fixture
def main(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)  # Other tests may have put the stand-in there.
    return importlib.import_module("cupyops.__main__").main


def only(monkeypatch, *operators):
    cases = [case for case in self_check.cases() if case.operator in operators]
    monkeypatch.setattr(self_check, "cases", lambda: cases)


def test_every_operator_has_a_case():
    assert {case.operator for case in self_check.cases()} == OPERATORS


def test_command_reports_and_passes():
    result = subprocess.run([sys.executable, "-m", "cupyops"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    for label in "cupyops", "Python", "NumPy", "Instruction set", "Threads", "GPU":
        assert re.search(rf"^{label} +\S", result.stdout, re.MULTILINE)
    assert f" {len(OPERATORS)} of {len(OPERATORS)} operators passed" in result.stdout


@pytest.mark.cuda
def test_a_gpu_is_named_and_checked(monkeypatch, capsys):
    from tests.cuda.runtime import load_cupy

    cupy = load_cupy()
    only(monkeypatch, "max_unpool2d", "roi_pool", "batched_nms")
    assert importlib.import_module("cupyops.__main__").main() == 0
    output = capsys.readouterr().out
    assert f"CuPy {cupy.__version__}" in output
    assert re.search(r"^CUDA \.+ 3 of 3 operators passed", output, re.MULTILINE)


@pytest.mark.parametrize(
    ("kernel", "dtype", "reason"),
    [
        ("avg_pool", "float16", "the float16 result has a relative error"),
        ("avg_pool_transpose", "float32", "a float32 gradient has a relative error"),
        ("avg_pool_transpose", "float64", "the gradient of input 0 is wrong"),
    ],
)
def test_a_wrong_kernel_is_caught(main, monkeypatch, capsys, kernel, dtype, reason):
    right = getattr(cpu, kernel)

    def wrong(x, average, y):
        right(x, average, y)
        y *= 1.01 if x.dtype == dtype else 1

    monkeypatch.setattr(cpu, kernel, wrong)
    only(monkeypatch, "avg_pool2d", "max_pool2d")
    assert main() == 1
    output = capsys.readouterr().out
    assert "1 of 2 operators passed" in output
    assert re.search(f"FAILED avg_pool2d: .*{reason}", output)
