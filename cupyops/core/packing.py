"""Where a back end keeps its packed forms of constant weights.

Kernels take plain arrays, so a constant is known by its array's identity. It thus stays known in
a backward pass, which holds only the array.
"""

import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any

from cupyops.core.arrays import Array

# Enough for both layouts in both directions.
MOST_FORMS = 4


class Forms:
    """The most recently used forms of one array, for any number of threads."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self._forms: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._forms)

    def get(self, name: Hashable, pack: Callable[[Array], Any]) -> Any:
        """Give the form of this name, after packing it if need be."""
        form = self._forms.get(name)
        if form is None:
            form = pack(self._array)
        with self._lock:
            self._forms.pop(name, None)
            self._forms[name] = form
            if len(self._forms) > MOST_FORMS:
                del self._forms[next(iter(self._forms))]
        return form


_CONSTANTS: dict[int, Forms] = {}


def declare_constant(array: Array, owner: object) -> None:
    """Promise that an array will not change, so that its forms are kept while `owner` lives."""
    _CONSTANTS[id(array)] = Forms(array)
    weakref.finalize(owner, _CONSTANTS.pop, id(array))


def forms_of(array: Array) -> Forms | None:
    """Give the forms of a constant, or None for any other array."""
    return _CONSTANTS.get(id(array))
