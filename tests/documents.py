"""Running the examples in docstrings and in the manual."""

import doctest
import importlib
import re
from pathlib import Path

import numpy as np

import cupyops

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
TORCH = re.compile(r"^\s*(import|from) (torch|cupyops\.torch)", re.MULTILINE)


def pages(needing_torch):
    """List the pages with Python in them that do, or do not, import PyTorch."""
    code = {page: "".join(BLOCK.findall(page.read_text("utf-8"))) for page in PAGES}
    return [
        page for page in PAGES if code[page] and bool(TORCH.search(code[page])) == needing_torch
    ]


def modules(needing_torch):
    """Name the modules with doctests that are, or are not, part of the PyTorch adapter."""
    names = [
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for path in sorted(ROOT.glob("cupyops/**/*.py"))
        if ">>> " in path.read_text("utf-8")
    ]
    return [name for name in names if name.startswith("cupyops.torch") == needing_torch]


def run_page(page):
    """Run a page's blocks in one namespace. A traceback gives the page's own line numbers."""
    text, namespace = page.read_text("utf-8"), {"__name__": "page"}
    for block in BLOCK.finditer(text):
        lines_before = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(lines_before + block[1], str(page), "exec"), namespace)


def run_doctests(name):
    module = importlib.import_module(name)
    failed, attempted = doctest.testmod(module, globs={"np": np, "cupyops": cupyops}, report=False)
    assert attempted > 0
    assert failed == 0, "see the captured output"
