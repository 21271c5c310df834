"""A build that cannot succeed says why, in one line, before it compiles anything."""

import pytest

from tests.scripts import run_script

BUILD = """
    import runpy, sys
    from setuptools.command.build_ext import build_ext

    def without_headers(self, finalize=build_ext.finalize_options):
        finalize(self)
        self.include_dirs = []

    if {without_headers}:
        build_ext.finalize_options = without_headers
    sys.argv = ["setup.py", "--quiet", "build_ext", "-b", "{folder}", "-t", "{folder}"]
    runpy.run_path("setup.py", run_name="__main__")
"""


@pytest.mark.parametrize(
    ("environment", "without_headers", "cause"),
    [
        ({"CXX": "no-such-compiler"}, False, "C++ compiler, and no-such-compiler was not found"),
        ({"CXX": "false"}, False, "false cannot compile C++17"),
        ({}, True, "needs Python's headers"),
        ({"CUPYOPS_BUILD_ISAS": "mmx"}, False, "one of all, native, baseline"),
    ],
)
def test_what_is_missing_is_named(tmp_path, environment, without_headers, cause):
    script = BUILD.format(without_headers=without_headers, folder=tmp_path)
    done = run_script(script, check=False, **environment)
    (line,) = (done.stdout + done.stderr).splitlines()
    assert done.returncode == 1
    assert cause in line
