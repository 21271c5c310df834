"""Counting what a kernel's accesses would cost a GPU, in place of checking them.

Each access in the source is one instruction here. A GPU's compiler may also drop one that repeats,
or merge neighbours that it knows to be aligned, so write vector accesses as such.
"""

import ctypes
import functools
import math
import re
from typing import NamedTuple

from tests.cuda.host import compiler, runner

COUNTED = compiler.Build(
    "counting/counter.cpp",
    (
        "-std=c++20",  # for the destructor in loops.h, which constexpr functions run too
        "-fsanitize=thread",
        # The counter follows the chain of calls to each access.
        "-fno-omit-frame-pointer",
        "-fno-optimize-sibling-calls",
    ),
)
ACCESSES = ("load", "store", "atomic")
ALL = 2**63
SEED = 1  # Blocks run in the same random order each time, so the first ones are a fair sample.


class Site(NamedTuple):
    """The requests of one instruction, as reached through one chain of `calls`.

    `spent` and `fewest` are sectors of global memory, or wavefronts of shared memory. `digest`
    changes if any thread touches other offsets.
    """

    calls: tuple[int, ...]
    access: str
    memory: str
    width: int
    requests: int
    lanes: int
    spent: int
    fewest: int
    digest: int

    @property
    def is_shared(self):
        return not self.memory.startswith("argument")


class Counts(NamedTuple):
    """The sites of the `blocks` that were counted, out of `all_blocks`."""

    sites: list[Site]
    blocks: int
    all_blocks: int


class _Site(ctypes.Structure):
    _fields_ = (
        ("calls", ctypes.c_size_t * 16),
        *((name, ctypes.c_int) for name in ("access", "region", "width")),
        *((name, ctypes.c_uint64) for name in ("requests", "lanes", "spent", "fewest", "digest")),
    )

    def read(self, regions):
        calls = tuple(filter(None, self.calls))
        totals = (getattr(self, name) for name in Site._fields[3:])
        return Site(calls, ACCESSES[self.access], regions[self.region], *totals)


class _Sample(ctypes.Structure):
    _fields_ = (
        ("most_blocks", ctypes.c_uint64),
        ("most_accesses", ctypes.c_uint64),
        ("runs_the_rest", ctypes.c_bool),
        ("blocks", ctypes.c_uint64),
        ("site_count", ctypes.c_uint64),
        ("sites", ctypes.POINTER(_Site)),
    )


def count(source, name, grid, block, arguments, *, blocks=ALL, accesses=ALL, finish=True):
    """Launch as `runner.launch` does, and count until there have been so many blocks or accesses.

    The other blocks run only if the launch must `finish`.
    """
    module, sample = load(source), _Sample(blocks, accesses, finish)
    module.runner.take_sample(ctypes.byref(sample))
    regions = runner.run(module, name, grid, block, arguments, SEED)
    sites = [site.read(regions) for site in sample.sites[: sample.site_count]]
    return Counts(sites, sample.blocks, math.prod(grid))


def varying(counts, other):
    """Give the sites of `counts` whose addresses were not those of a launch on other data."""
    digests = {(site.calls, site.digest) for site in other.sites}
    return [site for site in counts.sites if (site.calls, site.digest) not in digests]


def lines_of(source, site):
    """Give the file and line of each call on the way to a site, from the kernel's own inwards."""
    lines = [line for address in site.calls for line in _locate(source, address)]
    return [line for line in reversed(lines) if re.match(r".*\.cuh?:", line)]


@functools.cache
def load(source):
    """Compile a source for counting."""
    marked = source.replace("} while (", "} while OF_DO (")
    return compiler.Module(f'#include "counting/loops.h"\n{marked}', COUNTED)


@functools.cache
def _locate(source, address):
    return [line.split()[0] for line in load(source).locate(address)]
