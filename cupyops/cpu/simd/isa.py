"""The instruction sets that the vector loops are built for, and the choice among them.

`setup.py` reads this file too, so it imports nothing from the package at the top.
"""

import functools
import os
from typing import NamedTuple


class InstructionSet(NamedTuple):
    """One build of the vector loops. Each x86 feature is both a compiler flag and a CPU check."""

    name: str
    vector_bytes: int
    features: tuple[str, ...] = ()
    for_testing: bool = False


# From slowest to fastest. The baseline is SSE2 or NEON.
INSTRUCTION_SETS = (
    InstructionSet("baseline", 16),
    # AVX-512's vector width and tiles on AVX2, so that they can be tested on any recent processor.
    InstructionSet("avx2_wide", 64, ("avx2", "fma"), for_testing=True),
    InstructionSet("avx2", 32, ("avx2", "fma", "f16c")),
    InstructionSet("avx512", 64, ("fma", "avx512f", "avx512bw", "avx512dq", "avx512vl")),
)


def available() -> list[str]:
    """Name the instruction sets that were built and that this processor runs, fastest last."""
    from importlib.util import find_spec

    from cupyops.cpu.simd.platform import cpu_features

    return [
        isa.name
        for isa in INSTRUCTION_SETS
        if cpu_features().issuperset(isa.features) and find_spec(f"cupyops.cpu.simd.{isa.name}")
    ]


@functools.cache
def active() -> str:
    """Name the instruction set in use: the one in ``CUPYOPS_CPU_ISA``, or else the fastest."""
    names = available()
    if not names:
        raise ImportError(
            "cupyops was built for another processor's instruction set; build it again here"
        )
    name = os.environ.get("CUPYOPS_CPU_ISA") or names[-1]
    if name not in names:
        raise ValueError(
            f"CUPYOPS_CPU_ISA: expected an instruction set that was built and that this machine "
            f"runs ({', '.join(names)}), got {name!r}. In a checkout, "
            "`CUPYOPS_BUILD_ISAS=all make build` builds every one"
        )
    return name
