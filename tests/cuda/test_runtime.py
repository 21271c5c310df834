"""What happens when a tool or the GPU is missing."""

import pytest

from tests.cuda import runtime
from tests.gpu import __main__ as gpu_command
from tests.scripts import run_script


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


def test_the_gpu_tests_need_no_optional_package():
    code = """
        import sys
        from tests.gpu import __main__ as gpu_command

        optional = "dask hypothesis matplotlib nibabel skimage torch tqdm zarr"
        sys.modules.update(dict.fromkeys(optional.split()))
        sys.argv[1:] = ["--collect-only", "-qq", "--assert=plain", "-p", "no:cacheprovider"]
        gpu_command.why_no_gpu = lambda: None
        gpu_command.main()
    """
    assert "test_far_end.py" in run_script(code, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1").stdout
