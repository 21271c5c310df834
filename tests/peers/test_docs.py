"""The examples in the manual that need PyTorch."""

import pytest

import cupyops.torch
from tests import documents


@pytest.mark.parametrize("page", documents.pages(needing_torch=True), ids=lambda page: page.name)
def test_code_in_the_manual_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    documents.run_page(page)


def test_help_opens_with_a_short_signature():
    assert documents.long_signatures(cupyops.torch) == {}
