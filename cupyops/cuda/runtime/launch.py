"""Declaring and launching kernels. Nothing else touches `cupy.RawKernel`."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import Any, TypeAlias, get_args, get_origin, get_type_hints

import cupy
import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import TRAITS
from cupyops.core.geometry import AdaptiveWindow, Shape, Window
from cupyops.cuda.runtime.boundary import load
from cupyops.cuda.runtime.outlines import Outline, Step
from cupyops.cuda.runtime.plans import queue_step

# What is fixed at compile time, by its name in the source: a dtype, an int or a bool.
Variant: TypeAlias = dict[str, Any]

# The headers with which every kernel's files begin.
BASICS = ("runtime/indexing.cuh", "runtime/elements.cuh")
INDEX_TYPES = (np.int32, np.int64)
BLOCK = 256
# Grids are cut to this, so kernels stride over each axis. In x, it holds at most 2**30 threads.
MAX_GRID = (2**20, 65_535, 65_535)
# Half of int32's range, so that an index can take one stride past the end.
MAX_NARROW_INDEX = 2**30 - 1


def variants(**choices: Iterable[Any]) -> list[Variant]:
    """List every combination of the choices, with both types of `Index` unless it is given."""
    choices = {"Index": INDEX_TYPES, **choices}
    combinations = itertools.product(*choices.values())
    return [dict(zip(choices, values, strict=True)) for values in combinations]


class Kernel:
    """An ``extern "C"`` entry in `files`, and every variant of it that may be launched.

    The files, headers first, are joined into one string after a preamble that declares the
    variant's names: ``using T = float;`` for a dtype and ``constexpr int N = 3;`` for a number.
    """

    def __init__(self, entry: str, files: Sequence[str], variants: Iterable[Variant]) -> None:
        self.entry = entry
        self.files = tuple(files)
        self.variants = list(variants)
        self._preambles = frozenset(_preamble(**variant) for variant in self.variants)

    def has(self, **variant: Any) -> bool:
        """Say whether a variant, `Index` included, was declared."""
        return _preamble(**variant) in self._preambles

    def source(self, **variant: Any) -> str:
        """Give the text that is compiled for a variant."""
        if not self.has(**variant):
            raise LookupError(f"{self.entry}: expected a declared variant, got {variant}")
        return _source(_preamble(**variant), self.files)

    def __call__(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Array | None],
        *,
        grid: int | Shape,
        block: int | Shape = BLOCK,
        **variant: Any,
    ) -> None:
        """Add a launch to the arrays' plan, unless the grid is empty.

        The kernel's parameters are `inputs`, then `outputs`. Input arrays are made C-contiguous,
        and outputs must be so. None is a null pointer, an int is an `Index`, a float is a double,
        a NumPy scalar keeps its type, and a NamedTuple is a struct of its annotated fields.
        `Index` defaults to the `index_type` of the arguments.
        """
        grid = tuple(map(min, grid if isinstance(grid, tuple) else (grid,), MAX_GRID))
        if 0 in grid:
            return
        if "Index" not in variant:
            variant["Index"] = index_type(*inputs, *outputs)
        if not all(output is None or output.flags.c_contiguous for output in outputs):
            raise ValueError(f"{self.entry}: expected C-contiguous outputs, got a strided view")
        arguments = tuple(_argument(value, variant["Index"]) for value in (*inputs, *outputs))
        raw_kernel = _raw_kernel(self.source(**variant), self.entry)
        block = block if isinstance(block, tuple) else (block,)
        queue_step(Step(functools.partial(raw_kernel, grid, block), arguments))


def index_type(*values: Any) -> type[np.int32 | np.int64]:
    """Choose int32 if it holds every size, number and window position among the arguments."""
    return np.int32 if _reach(values) <= MAX_NARROW_INDEX else np.int64


def blocks_for(count: int, per_block: int = BLOCK) -> int:
    """Count the blocks that cover `count` items."""
    return -(-count // per_block)


def is_aligned(size: int, *arrays: Array) -> bool:
    """Say whether each array starts on a multiple of `size` bytes, which a view need not."""
    return all(array.address % size == 0 for array in arrays)


def _reach(value: Any) -> int:
    """Bound the integers that a kernel forms from an argument."""
    if isinstance(value, int):
        return abs(value)
    if isinstance(value, Outline):
        return int(value.size)
    if isinstance(value, Window):
        axes = zip(*value[1:], strict=True)
        spans = (n + m * s + k * d + before + after for n, m, k, s, d, before, after in axes)
        return int(max(*spans, *map(math.prod, (value.input, value.output, value.kernel))))
    if isinstance(value, AdaptiveWindow):
        return max((n + 1) * (m + 1) for n, m in zip(value.input, value.output, strict=True))
    if isinstance(value, tuple):
        return max(map(_reach, value), default=0)
    return 0


def _argument(value: Any, index: Any) -> Any:
    """Give a value its exact C type, since CuPy checks nothing against the kernel."""
    if isinstance(value, Outline):
        return load(value).whole()
    if value is None or isinstance(value, np.generic):
        return value
    return _by_value(value, index)


@functools.lru_cache(maxsize=1024, typed=True)
def _by_value(value: Any, index: Any) -> Any:
    packed = np.array(value, _layout(value.__class__, index))
    # A struct goes as a 0-d array, since CuPy 14.0 refuses a scalar of 64 bytes or more. It goes as
    # plain bytes, or NumPy would describe every field to CuPy again at each launch.
    return packed.view(f"V{packed.itemsize}") if packed.dtype.names else packed[()]


@functools.cache
def _layout(annotation: Any, index: Any) -> np.dtype[Any]:
    if annotation is int:
        return np.dtype(index)  # type: ignore[no-any-return]
    if hasattr(annotation, "_fields"):
        fields = get_type_hints(annotation).items()
        return np.dtype([(name, _layout(hint, index)) for name, hint in fields], align=True)
    if get_origin(annotation) is tuple:
        # A C array has the bytes of a struct of its items, which NumPy can fill from nested tuples.
        return np.dtype([("", _layout(item, index)) for item in get_args(annotation)], align=True)
    if isinstance(annotation, type) and issubclass(annotation, bool | float | np.number):
        return np.dtype(annotation)
    raise TypeError(f"expected a kernel argument with a C layout, got {annotation}")


@functools.cache
def _preamble(**variant: Any) -> str:
    lines = []
    for name, value in sorted(variant.items()):
        if isinstance(value, int | np.integer):
            lines.append(f"constexpr int {name} = {int(value)};\n")
        else:
            lines.append(f"using {name} = {TRAITS[np.dtype(value).char].c_type};\n")
    text = "".join(lines)
    # The header takes longer to compile than most kernels.
    return f"#include <cuda_fp16.h>\n{text}" if "__half" in text else text


@functools.cache
def _source(preamble: str, files: tuple[str, ...]) -> str:
    """Join the files, because CuPy's disk cache would not notice a change in an included one."""
    folder = resources.files("cupyops.cuda")
    texts = (f'#line 1 "{name}"\n{(folder / name).read_text("utf-8")}' for name in files)
    return preamble + "".join(texts)


@functools.cache
def _raw_kernel(source: str, entry: str) -> Any:
    return cupy.RawKernel(source, entry, options=("--std=c++17",))
