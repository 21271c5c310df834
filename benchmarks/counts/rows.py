"""The calls that are counted."""

import re
from dataclasses import replace
from typing import NamedTuple

from benchmarks.workloads import MEMORY_FORMATS, Workload, load

MODES = ("forward", "train")
# These have kernels of their own for float16.
PRODUCTS = ("dense_conv", "conv_transpose")


class Row(NamedTuple):
    """A workload, at its full size, in one mode."""

    workload: Workload
    mode: str

    @property
    def format(self) -> str:
        """The dtype and the memory format."""
        return f"{self.workload.dtype} {self.workload.memory_format}"

    @property
    def label(self) -> str:
        """What `select` searches."""
        return f"{self.workload.family} {self.workload.name} {self.format} {self.mode}"


def select(pattern: str = "") -> list[Row]:
    """List the rows in whose label a regular expression is found."""
    rows = [
        Row(variant, mode)
        for workload in load("core", "families")
        for variant in _formats(workload)
        for mode in MODES
        if mode in workload.modes
    ]
    return [row for row in rows if re.search(pattern, row.label)]


def _formats(workload: Workload) -> list[Workload]:
    has_channels = workload.has_format and len(workload.input) > 3
    formats = MEMORY_FORMATS if has_channels else MEMORY_FORMATS[:1]
    variants = [replace(workload, memory_format=name) for name in formats]
    if workload.family in PRODUCTS:
        variants.append(replace(variants[-1], dtype="float16"))
    return variants
