"""What happens when a tool is missing."""

import pytest

from tests.cuda import runtime


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail), ("", pytest.skip)])
def test_a_missing_compiler_fails_in_ci_and_skips_elsewhere(ci, outcome, monkeypatch):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("PATH", "")
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match=r"g\+\+") as caught:
        runtime.require_host_runner()
    assert caught.type is outcome.Exception
