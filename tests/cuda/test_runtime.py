"""What happens when a tool or the GPU is missing."""

import pytest

from tests.cuda import runtime
from tests.gpu import __main__ as gpu_command


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail), ("", pytest.skip)])
def test_a_missing_compiler_fails_in_ci_and_skips_elsewhere(ci, outcome, monkeypatch):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("PATH", "")
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match=r"g\+\+") as caught:
        runtime.require_host_runner()
    assert caught.type is outcome.Exception


def test_the_gpu_tests_fail_with_no_gpu(monkeypatch):
    monkeypatch.setattr(gpu_command, "why_no_gpu", lambda: "no driver")
    with pytest.raises(SystemExit, match=r"need an NVIDIA GPU.*\nno driver"):
        gpu_command.main()
