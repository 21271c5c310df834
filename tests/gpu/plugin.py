"""What pytest needs on a GPU, where a run may be cut off and a kernel may fault."""

import os
import sys
import traceback

import pytest

from tests.cuda.runtime import load_cupy
from tests.gpu.stages import ALL_WELL


def pytest_addoption(parser):
    parser.addoption(
        "--no-memory-pool",
        action="store_true",
        help="allocate each CuPy array apart, so that compute-sanitizer knows its bounds",
    )


def pytest_configure(config):
    if config.getoption("--no-memory-pool"):
        cuda = load_cupy().cuda
        cuda.set_allocator(None)
        cuda.Device().synchronize()  # The sanitizer fails a main process that never uses CUDA.
    if not hasattr(config, "workerinput"):  # Workers send their reports here.
        config.pluginmanager.register(Reporter(config))


class Reporter:
    """Writes each traceback as it comes, and at the end the mark of a pass."""

    def __init__(self, config):
        self.config = config

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.config.get_terminal_writer().line(f"\n{report.longreprtext}\n")

    pytest_collectreport = pytest_runtest_logreport

    def pytest_sessionfinish(self, exitstatus):
        if exitstatus == pytest.ExitCode.OK:
            self.config.get_terminal_writer().line(f"\n{ALL_WELL}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """End a process whose kernel faulted, or all its later tests would fail. xdist replaces it."""
    result = yield
    try:
        load_cupy().cuda.Device().synchronize()
    except RuntimeError:
        print(f"\n{item.nodeid} left the GPU unusable:\n{traceback.format_exc()}", file=sys.stderr)
        os._exit(pytest.ExitCode.TESTS_FAILED)
    return result
