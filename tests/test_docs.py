"""The manual and the docstrings tell the truth. tests/peers runs the parts that need PyTorch."""

import doctest
import importlib
import itertools
import re

import numpy as np
import pytest

import cupyops
import cupyops.dask
from cupyops.functions.operators import OPERATORS
from tests import documents
from tests.families import gathered

MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(documents.ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(documents.ROOT.glob("cupyops/**/*.py"))
    if ">>> " in path.read_text("utf-8")
    and not path.is_relative_to(documents.ROOT / "cupyops/torch")
]


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_doctests(name):
    module = importlib.import_module(name)
    failed, attempted = doctest.testmod(module, globs={"np": np, "cupyops": cupyops}, report=False)
    assert attempted > 0
    assert failed == 0, "see the captured output"


@pytest.mark.parametrize("page", documents.pages(needing_torch=False), ids=lambda page: page.name)
def test_code_in_the_manual_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    documents.run_page(page)


@pytest.mark.parametrize("page", documents.PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("module", [cupyops, cupyops.dask], ids=lambda module: module.__name__)
def test_every_public_name_has_an_example(module):
    assert [name for name in module.__all__ if ">>> " not in getattr(module, name).__doc__] == []


@pytest.mark.parametrize(
    "module", [cupyops, cupyops.dask, cupyops.gradient_check], ids=lambda module: module.__name__
)
def test_help_opens_with_a_short_signature(module):
    assert documents.long_signatures(module) == {}


def operator_table():
    """Give each operator in the table of operators.md, with its differentiable operands."""
    page = (documents.ROOT / "docs" / "operators.md").read_text("utf-8")
    table = {}
    for row in page.partition("\n| Operator |")[2].partition("\n\n")[0].splitlines()[2:]:
        _, names, ranks, _, derivatives, _ = row.split("|")
        for name, rank in itertools.product(
            re.findall(r"`(\w+)`", names), re.findall(r"\d", ranks)
        ):
            table[name.replace("Nd", f"{rank}d")] = set(re.findall(r"`(\w+)`", derivatives))
    return table


def test_the_manual_lists_every_operator():
    elsewhere = gathered("cases", "NOT_ON_OPERATORS_PAGE")
    assert operator_table() == {
        name: {key for key, role in operator.operands.items() if role.gradient == "computed"}
        for name, operator in OPERATORS.items()
        if name not in elsewhere
    }
    autograd = (documents.ROOT / "docs" / "autograd.md").read_text("utf-8")
    assert [name for name in elsewhere if not re.search(rf"`{name}[`(]", autograd)] == []
