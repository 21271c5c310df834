"""`make bench-gpu-counts`: its gate, its occupancy and the command itself."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.counts import __main__ as command
from benchmarks.counts import gate, measures
from benchmarks.counts.measures import Cost, Kernel, Measures, Site
from benchmarks.counts.occupancy import occupancy
from benchmarks.counts.python_time import HEADLINE, Timing, time_rows
from benchmarks.counts.recording import Launch, Recording
from benchmarks.counts.rows import select
from benchmarks.report import read_region
from benchmarks.workloads import load
from tests.cuda import real_cupy
from tests.cuda.test_counting import SOURCE, count

STEM, VGG = select("max_pool pool-(resnet-stem|vgg) float32 contiguous forward")


def site(spent, fewest, *, shared=False, by_data=False):
    return Site("", "load", "", 4, shared, by_data, 1, 32, Cost(spent, fewest))


def call(row, **kernels):
    return Measures(row, [Kernel(name, 32, 1, sites) for name, sites in kernels.items()], 0, 0, 0)


def failures(*calls):
    return [summary.name for summary in gate.summarize(calls) if not summary.passes]


@pytest.mark.parametrize(
    ("sites", "passes"),
    [
        ([site(100, 80)], True),
        ([site(100, 79)], False),
        ([site(100, 100), site(125, 100, shared=True)], True),
        ([site(100, 100), site(126, 100, shared=True)], False),
        ([site(100, 100), site(900, 10, by_data=True)], True),
        ([site(100, 79), site(900, 900, by_data=True)], False),
        ([site(100, 100), site(900, 100, shared=True, by_data=True)], True),
    ],
)
def test_the_bounds_hold_for_accesses_that_do_not_depend_on_data(sites, passes):
    assert failures(call(STEM, only=sites)) == ([] if passes else ["only"])


@pytest.mark.parametrize(("sectors", "expected"), [(9, []), (10, ["wasteful"])])
def test_only_hot_kernels_are_held_to_them(sectors, expected):
    main = [site(100 - sectors, 100 - sectors)]
    assert failures(call(STEM, main=main, wasteful=[site(sectors, 1)])) == expected


@pytest.mark.parametrize(("fewest", "expected"), [(60, []), (59, ["only"])])
def test_a_kernel_is_judged_over_its_familys_rows(fewest, expected):
    calls = call(STEM, only=[site(100, 100)]), call(VGG, only=[site(100, fewest)])
    assert failures(*calls) == expected
    assert gate.summarize(calls)[0].worst == (fewest / 100, VGG)


@pytest.mark.parametrize(
    ("registers", "shared_bytes", "threads", "warps"),
    [
        (32, 0, 256, 64),
        (33, 0, 256, 48),
        (168, 0, 128, 12),
        (255, 0, 256, 8),
        (32, 48 * 1024, 256, 32),
        (32, 0, 32, 32),
    ],
)
def test_occupancy_is_set_by_the_scarcest_resource(registers, shared_bytes, threads, warps):
    assert occupancy(registers, shared_bytes, threads) == warps / 64


def test_every_family_of_layers_is_counted_in_each_format():
    counted = {(row.workload.family, row.workload.memory_format, row.mode) for row in select()}
    for workload in load("core", "families", "cliffs", "tiny"):
        assert (workload.family, "contiguous", "forward") in counted
        assert ((workload.family, "channels_last", "train") in counted) == workload.has_format


@pytest.mark.parametrize(
    ("name", "step", "verdict"),
    [
        ("strided", 1, "passes"),
        ("strided", 2, "FAILS"),
        ("transposes", 33, "passes"),
        ("transposes", 32, "FAILS"),
    ],
)
def test_a_wasteful_kernel_fails_the_command(name, step, verdict, monkeypatch, capsys):
    real_cupy.call(int)
    launch = Launch(SOURCE, name, 32, count(name, step))
    monkeypatch.setattr(measures, "record", lambda row, like=None: Recording([launch]))
    monkeypatch.setattr(command, "_measure_all", lambda *_, locate: [measures.measure(STEM)])
    monkeypatch.setattr(command, "time_rows", lambda rows: {STEM: Timing(1e-5, 1e-5)})
    assert command.main(["--rows", STEM.label]) == (verdict == "FAILS")
    assert f"| {verdict} " in capsys.readouterr().out


def run(*arguments):
    words = [sys.executable, "-m", "benchmarks.counts", *arguments]
    return subprocess.check_output(words, cwd=Path(__file__).parents[2], text=True, timeout=600)


def test_the_command_counts_a_row_at_full_size(tmp_path):
    real_cupy.call(int)
    page = tmp_path / "page.md"
    output = run("--rows", "act-relu float32 contiguous train", "--sites", "--write", page)
    (family,) = read_region(page, "gpu-counts")
    assert (family["Family"], family["Train"], family["Sector use"]) == ("activation", "2", "100%")
    assert "activations.cu:" in output
    # The gradient reads two arrays of 8 × 64 × 56 × 56 floats, and writes a third.
    gradient = next(line for line in output.splitlines() if "activation_grad" in line)
    assert " 602 |" in gradient


def test_the_idle_cupy_serves_every_row():
    rows = [row._replace(workload=row.workload.shrunk()) for row in select()]
    assert list(time_rows(rows, rounds=1)) == rows


def test_python_alone_is_timed_on_the_headline_rows():
    output = run("--python-time")
    assert all(f"| {row.workload.name} " in output for row in select(HEADLINE))
    assert len(select(HEADLINE)) == 6
