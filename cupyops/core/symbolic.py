"""Sizes that stand for any number, as they do under PyTorch's compiler.

Converting or comparing one narrows the sizes that the compiled graph serves, so these leave it be.
Such a call is checked again when the graph runs, on its real sizes.
"""

import sys
from typing import Any


def is_symbolic(*values: object) -> bool:
    """Tell whether any of the values is a symbolic int."""
    kind = getattr(sys.modules.get("torch"), "SymInt", ())
    return any(isinstance(value, kind) for value in values)


def as_int(value: Any) -> int:
    """Convert a NumPy integer."""
    number: int = value if is_symbolic(value) else int(value)
    return number


def exceeds(limit: int, *sizes: int) -> bool:
    """Tell whether any size is known to be over a limit."""
    return any(not is_symbolic(size) and size > limit for size in sizes)


def larger(a: int, b: int) -> int:
    """Give the larger of two sizes."""
    size: int = sys.modules["torch"].sym_max(a, b) if is_symbolic(a, b) else max(a, b)
    return size


def smaller(a: int, b: int) -> int:
    """Give the smaller of two sizes."""
    size: int = sys.modules["torch"].sym_min(a, b) if is_symbolic(a, b) else min(a, b)
    return size
