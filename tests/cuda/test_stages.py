"""``python -m tests.gpu``, rehearsed on a few tests."""

import os
import re
import sys
import textwrap
from types import SimpleNamespace

import pytest

from tests.gpu import __main__ as gpu_command
from tests.gpu import stages
from tests.scripts import run_script

GIB = 2**30
FAKE_SANITIZER = f"""#!{sys.executable}
import subprocess, sys
start = sys.argv.index({sys.executable!r})
flags, program = dict(flag.split("=") for flag in sys.argv[1:start]), sys.argv[start:]
"""


@pytest.fixture(autouse=True)
def _logs_elsewhere(tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "LOGS", tmp_path)


@pytest.fixture
def few_plugins(monkeypatch):
    """Other packages' plugins take seconds to import."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p xdist")


@pytest.fixture
def write_tests(tmp_path, few_plugins):
    def write(code):
        path = tmp_path / "test_planted.py"
        path.write_text("import os, sys\n" + textwrap.dedent(code))
        return str(path)

    return write


@pytest.fixture
def launches(monkeypatch):
    """Record each command with its environment, and run none."""
    recorded = []
    monkeypatch.setattr(stages, "_run_logged", lambda *launch: recorded.append(launch[:2]) or 0)
    monkeypatch.setattr(stages, "_imports", lambda module: True)
    return recorded


def rehearse(*arguments):
    with pytest.raises(SystemExit) as exit:
        gpu_command.main(["--rehearse", *arguments])
    return exit.value.code


def test_the_command_fails_with_no_gpu(monkeypatch):
    monkeypatch.setattr(gpu_command, "why_no_gpu", lambda: "no driver")
    with pytest.raises(SystemExit, match=r"need an NVIDIA GPU.*\nno driver"):
        gpu_command.main([])


def test_no_optional_package_is_needed():
    code = """
        import sys
        import pytest
        from tests.gpu import stages

        stages._imports = lambda module: False
        optional = "dask hypothesis matplotlib nibabel skimage torch tqdm zarr"
        sys.modules.update(dict.fromkeys(optional.split()))
        options = ["--collect-only", "-qq", "--assert=plain", "-p", "no:cacheprovider"]
        sys.exit(pytest.main([*stages.suite().arguments, *stages.large().arguments, *options]))
    """
    assert "test_far_end.py" in run_script(code, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1").stdout


@pytest.mark.parametrize("packages", [(), ("torch",), ("torch", "torchvision")], ids=str)
def test_the_adapter_is_tested_if_pytorch_imports(packages, monkeypatch):
    monkeypatch.setattr(stages, "_imports", lambda module: module in packages)
    arguments = " ".join(stages.suite().arguments)
    assert ("test_torch_adapter_devices.py" in arguments) == ("torch" in packages)
    assert ("test_torch_adapter_modules.py" in arguments) == ("torchvision" in packages)


def test_a_log_that_is_cut_off_has_each_test_and_traceback(write_tests, tmp_path):
    path = write_tests("""
        def test_passes(): pass
        def test_fails(): assert 6 * 7 == 43
        def test_is_cut_off(): os._exit(9)
    """)
    assert stages.Stage((path,)).run([], GIB, tmp_path / "log") == 9
    log = (tmp_path / "log").read_text()
    for text in ("test_passes PASSED", "test_fails FAILED", "(6 * 7) == 43", "test_is_cut_off"):
        assert text in log


def test_a_faulted_worker_is_replaced(write_tests, tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "_cores", lambda: 2)
    path = write_tests("""
        def fault(): raise RuntimeError("cudaErrorIllegalAddress")
        def test_faults(): sys.modules["cupy"].cuda.Device = fault
        def test_later(): sys.modules["cupy"].cuda.Device().synchronize()
    """)
    stage = stages.Stage((path, "--no-memory-pool"), most_workers=2)
    assert stage.run(["-n1"], 80 * GIB, tmp_path / "log") == 1
    log = (tmp_path / "log").read_text()
    assert "cudaErrorIllegalAddress" in log
    assert re.search(r"PASSED \S*test_later", log)


@pytest.mark.parametrize(("free", "workers"), [(80 * GIB, 16), (13 * GIB, 4)])
def test_workers_share_the_cores_and_the_gpus_memory(free, workers, launches, monkeypatch):
    monkeypatch.setattr(stages, "_cores", lambda: 16)
    monkeypatch.setattr(os, "environ", {})
    stages.suite().run([], free, None)
    stages.large().run(["-n8"], free, None)
    (parallel, share), (alone, everything) = launches
    assert f"-n{workers}" in parallel
    assert share["OMP_NUM_THREADS"] == "1"
    assert free / 2 < workers * int(share["CUPY_GPU_MEMORY_LIMIT"]) < free
    assert (alone[-1], everything) == ("-n0", {})


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [((0, 0, 0), 0), ((1, 0, 0), 1), ((0, -9, 5), -9), ((0, 5, 5), 0), ((5, 5, 5), 5)],
)
def test_every_stage_runs_and_any_failure_counts(statuses, expected, monkeypatch):
    left = list(statuses)
    monkeypatch.setattr(stages, "STAGES", dict.fromkeys(stages.STAGES, stages.large))
    monkeypatch.setattr(stages, "_run_logged", lambda *launch: left.pop(0))
    assert (rehearse("-k", "conv"), left) == (expected, [])


def test_a_missing_sanitizer_fails_only_when_asked_for(launches, monkeypatch, capsys):
    monkeypatch.setattr(stages, "why_no_gpu", lambda: None)
    monkeypatch.setattr(stages, "shutil", SimpleNamespace(which=lambda name, path=None: None))
    assert (rehearse(), len(launches)) == (0, 2)
    assert "sanitize: NOT RUN" in capsys.readouterr().out
    assert rehearse("--stage", "sanitize") != 0


@pytest.mark.parametrize(
    ("ending", "passes"),
    [
        ("sys.exit(subprocess.call(program))", True),
        ("subprocess.call(program); sys.exit(int(flags.get('--error-exitcode', 0)))", False),
        ("sys.exit(0)", False),
    ],
    ids=["finds nothing", "finds an error", "loses its program"],
)
@pytest.mark.usefixtures("few_plugins")
def test_the_verdict_under_a_sanitizer(ending, passes, tmp_path, monkeypatch):
    tool = tmp_path / "compute-sanitizer"
    tool.write_text(FAKE_SANITIZER + ending)
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(stages, "why_no_gpu", lambda: None)
    status = rehearse("--stage", "sanitize", "-n0", "-k", "relu-float32-natural")
    assert (status == 0) == passes
