"""Where a back end keeps its packed forms of constant arrays.

Kernels take plain arrays, so a constant is known by its array's identity. It thus stays known in
a backward pass, which holds only the array.
"""

import threading
import weakref
from collections.abc import Hashable
from typing import Any

from cupyops.core.arrays import Array

# Enough for both layouts in both directions.
MOST_FORMS = 4


class Forms:
    """The latest forms of one array, for any number of threads."""

    def __init__(self) -> None:
        self._forms: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._forms)

    def find(self, name: Hashable) -> Any:
        """Give the form of this name, or None."""
        return self._forms.get(name)

    def keep(self, name: Hashable, form: Any) -> None:
        """Add a form, in place of the oldest if there are too many."""
        with self._lock:
            self._forms[name] = form
            if len(self._forms) > MOST_FORMS:
                del self._forms[next(iter(self._forms))]


_CONSTANTS: dict[int, Forms] = {}


def declare_constant(array: Array, owner: object) -> None:
    """Promise that an array will not change, so that its forms are kept while `owner` lives."""
    _CONSTANTS[id(array)] = Forms()
    # The finalizer holds the array, so that no other can take its identity meanwhile.
    weakref.finalize(owner, lambda: _CONSTANTS.pop(id(array)))


def declare_private(array: Array) -> None:
    """Promise that nobody can change an array, so that its forms are kept while it lives."""
    _CONSTANTS[id(array)] = Forms()
    weakref.finalize(array, _CONSTANTS.pop, id(array))


def forms_of(array: Array) -> Forms | None:
    """Give the forms of a constant, or None for any other array."""
    return _CONSTANTS.get(id(array))
