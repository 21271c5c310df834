"""Time cupyops beside its peers, and print the tables.

Each contender has its own process and the same number of threads. Results are checked first; then
the contenders take turns, and each keeps the best of its median times. The exit status is 1 if
cupyops fails or disagrees with a peer.

To time one row: python -m benchmarks --rows 'conv-3x3$' --modes forward --contenders pytorch
To time the main networks quickly: python -m benchmarks --rows networks --rounds 2

--gpu adds float16, PyTorch with TF32 beside the strict one, networks as CUDA graphs, and dense
convolution through columns. To divide that long run: python -m benchmarks --gpu --sections layers
"""

import argparse
import os
import platform
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import cupyops
from benchmarks import chart, overview
from benchmarks.arena import Arena
from benchmarks.contenders import ADAPTER, COLUMNS, OURS, PEERS, TF32_PEERS
from benchmarks.devices import device_name
from benchmarks.options import count, pattern
from benchmarks.report import Table, figure, fill_regions
from benchmarks.run import Run
from benchmarks.sections import DEFAULT_SECTIONS, SECTIONS, gpu
from benchmarks.sections.tables import problems
from benchmarks.workloads import MEMORY_FORMATS, MODES

ROOT = Path(__file__).parent.parent
PAGE, GUIDE = ROOT / "docs" / "benchmarks.md", ROOT / "docs" / "performance.md"
CONTENDERS = (OURS, COLUMNS, ADAPTER, *PEERS, *TF32_PEERS)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )

    def add_choices(flag: str, choices: Sequence[str], default: Sequence[str], note: str) -> None:
        text = f"any of {', '.join(choices)} ({note})"
        parser.add_argument(
            flag, nargs="+", choices=choices, default=default, metavar="NAME", help=text
        )

    defaults = f"default: the first three, or with --gpu {', '.join(gpu.DEFAULT_SECTIONS)}"
    add_choices("--sections", (*SECTIONS | gpu.SECTIONS, "all"), (), defaults)
    add_choices("--modes", MODES, MODES, "default: all")
    add_choices("--contenders", CONTENDERS, CONTENDERS, "default: all; cupyops always runs")
    add = parser.add_argument
    add("--rows", type=pattern, default="", help="a regex for part of a row's name, or its family")
    add("--threads", type=count, default=cupyops.get_num_threads(), help="default: %(default)s")
    add("--rounds", type=count, default=3, help="turns for each contender (default: %(default)s)")
    add("--seconds", type=float, default=0.08, help="length of a turn (default: %(default)s)")
    add("--memory-format", choices=MEMORY_FORMATS, help="for cupyops, in place of each row's own")
    add("--shrink", action="store_true", help="use tiny sizes, to try the benchmark itself")
    add("--gpu", action="store_true", help="time CuPy arrays beside PyTorch's CUDA kernels")
    add(
        "--write",
        nargs="?",
        const=PAGE,
        type=Path,
        metavar="PAGE",
        help="also fill a page's marked regions and the CPU's chart (default: the manual's)",
    )
    args = parser.parse_args(argv)

    possible = gpu.SECTIONS if args.gpu else SECTIONS
    if not args.sections:
        args.sections = list(gpu.DEFAULT_SECTIONS if args.gpu else DEFAULT_SECTIONS)
    if "all" in args.sections:
        args.sections = list(possible)
    if not set(args.sections) <= set(possible):
        device = "--gpu" if args.gpu else "the CPU"
        parser.error(f"{device} has only the sections {', '.join(possible)}")
    if args.write and args.write.resolve() in (PAGE.resolve(), GUIDE.resolve()):
        args.write = PAGE
    filtered = args.rows.pattern or args.modes != MODES or args.contenders != CONTENDERS
    if args.write == PAGE and (filtered or args.memory_format or args.shrink or args.gpu):
        parser.error("the manual takes only whole sections on the CPU; give --write another page")
    if args.write and not args.write.parent.is_dir():
        parser.error(f"--write: there is no folder {args.write.parent}")
    return args


def describe_machine(run: Run, device: str) -> Table:
    """Tabulate what the figures were measured on."""
    facts = {
        "Device": device,
        "Threads": str(run.threads),
        "Bandwidth of a copy": figure(run.rate.bytes, 1e-9, " GB/s"),
        "Rate of a float32 matrix product": figure(run.rate.flops, 1e-9, " GFLOP/s"),
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        **run.arena.versions,
    }
    if policy := os.environ.get("OMP_WAIT_POLICY"):
        facts["OMP_WAIT_POLICY"] = policy
    return Table("machine", "Measured on", ["Part", "Value"], [*map(list, facts.items())], labels=2)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the chosen sections."""
    args = parse(argv)
    try:
        device = device_name(args.gpu)
    except Exception as error:  # CuPy has many ways to fail without a driver
        sys.exit(f"--gpu needs CuPy and a working GPU, and found none: {error}")

    tables = []

    def show(table: Table) -> None:
        tables.append(table)
        print(table.markdown(), end="\n\n", flush=True)

    with closing(Arena(args.gpu, args.rounds, args.seconds)) as arena:
        choices = args.contenders, args.modes, args.rows, args.shrink, args.memory_format
        run = Run(arena, args.threads, *choices)
        for section in args.sections:
            for table in (gpu.SECTIONS if args.gpu else SECTIONS)[section](run):
                show(table)
        if not tables and not arena.problems:
            sys.exit(f"--rows and --modes choose no row of {', '.join(args.sections)}")
        show(describe_machine(run, device))

    for name, reason in arena.missing.items():
        print(f"Left out {name}: {reason}", end="\n\n")
    show(problems(arena.problems))
    if any(problem.contender in (OURS, COLUMNS, ADAPTER) for problem in arena.problems):
        sys.exit("cupyops failed or gave a wrong result")
    if args.write:
        fill_regions(args.write, tables, append=True, notes=args.write != PAGE)
        chart.draw(args.write)
    if args.write == PAGE:
        fill_regions(GUIDE, [overview.detailed(PAGE)], append=False)
        fill_regions(ROOT / "README.md", [overview.brief(PAGE)], append=False)


if __name__ == "__main__":
    main()
