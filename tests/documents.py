"""Running the examples in the manual."""

import inspect
import re
from pathlib import Path

from tests.cuda.runtime import load_cupy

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


def run_page(page):
    """Run a page's blocks in one namespace, and return it. A traceback has the page's lines."""
    text, namespace = page.read_text("utf-8"), {"__name__": "page"}
    if re.search(r"^import cupy$", text, re.MULTILINE):
        load_cupy()
    for block in BLOCK.finditer(text):
        lines_before = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(lines_before + block[1], str(page), "exec"), namespace)
    return namespace


def long_signatures(module):
    """Give the length of each public signature that would fill a screen of `help`."""
    lengths = {
        name: len(f"{name}{inspect.signature(getattr(module, name))}") for name in module.__all__
    }
    return {name: length for name, length in lengths.items() if length >= 400}
