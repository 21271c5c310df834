"""The families of operators. Each has a folder here, named as in the package.

The tests that hold for all operators find these modules in it:

reference
    Slow, obvious NumPy versions, which share no code with the package. Each is named for its stem
    (`max_pool` for `max_pool2d`), takes the operator's arguments, and takes `rank` if it needs it.
    One that can return indices always does, and has no `return_indices`. Sums are float64 whatever
    the input's dtype. Nothing is checked.
cases
    `catalogue(batch)`, with a small call of each operator, and `TYPED_CALLS` or `EXACT_TYPES`, for
    the type checker. The rest is what the declarations do not say: the stems that only move values
    (`SELECTING`), take `ANY_LEADING_AXES` or are `BROADCASTING`, and the operators left out of a
    list (`NO_STRATEGY`, `NOT_SELF_CHECKED`, `NOT_IN_TORCH`, `NOT_ON_OPERATORS_PAGE`).
    `huge_calls(huge)` adds calls with extreme sizes that the catalogue's arrays would not fit.
    `TERM_SIZES` has, for each stem with coefficients of either sign, a function that sums the
    magnitudes of each result's terms.
strategies
    `STRATEGIES`, with Hypothesis's random calls of each stem.
cpu_cases
    Calls at the `tile_edges()`, and calls large enough to be `shared_out()` among threads.
cuda_cases
    Calls for the kernels and variants that the catalogue misses: `tiled()`, `other_kernels()`, and
    `other_dtypes()` for integers. `many_planes(batch, channels)` and `many_boxes(count)` outgrow
    a grid, and `crowded()` scatters many terms to one place. `channels_last()` names a call for
    each way in which the kernels take that layout.
"""

import importlib
from importlib.util import find_spec
from pathlib import Path

FAMILIES = sorted(path.parent.name for path in Path(__file__).parent.glob("*/reference.py"))


def gathered(module, name, *arguments):
    """Join the items of `module.name` over the families that have it. A function is called."""
    paths = [f"tests.{family}.{module}" for family in FAMILIES]
    modules = [importlib.import_module(path) for path in paths if find_spec(path)]
    parts = [getattr(found, name) for found in modules if hasattr(found, name)]
    assert parts, f"no family has {module}.{name}"
    parts = [part(*arguments) if callable(part) else part for part in parts]
    return [item for part in parts for item in (part.items() if isinstance(part, dict) else part)]
