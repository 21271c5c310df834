"""The benchmark's machinery, on shrunken rows. No time is judged here."""

import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks import __main__ as command
from benchmarks import chart, worker
from benchmarks.arena import Arena, Entry
from benchmarks.contenders import OURS, PYTORCH
from benchmarks.contenders.ours import Cupyops
from benchmarks.digest import digest, disagreement
from benchmarks.floor import Work, count_work
from benchmarks.report import Table, fill_regions
from benchmarks.run import Row
from benchmarks.sections import tables
from benchmarks.workloads import load
from benchmarks.workloads.operands import operands
from cupyops import get_num_threads

WORKLOADS = {workload.name: workload for workload in load("core", "families", "cliffs", "tiny")}


def benchmark(*args, **environment):
    return subprocess.run(
        [sys.executable, "-m", "benchmarks", *map(str, args)],
        cwd=Path(__file__).parent.parent,
        env=os.environ | environment,
        capture_output=True,
        encoding="utf-8",
    )


def row(name, mode="forward", **seconds):
    return Row(WORKLOADS[name], mode, seconds, Work(1, 1))


def test_a_run_prints_its_tables_and_fills_a_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "Before.\n<!-- begin layers-train -->\nstale\n<!-- end layers-train -->\nAfter."
    )
    done = benchmark(
        *("--sections", "layers", "scaling", "--rows", "dcn-edvr", "--contenders", OURS),
        *("--shrink", "--rounds", 1, "--seconds", 0, "--threads", 1, "--write", page),
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("| dcn-edvr ") == 5
    before, region, after = page.read_text(encoding="utf-8").split(" layers-train -->")
    assert before.startswith("Before.")
    assert "| dcn-edvr " in region
    assert "stale" not in region
    assert after.startswith("\nAfter.")
    assert "GB/s" in after


def test_gpu_run_fails_without_a_gpu():
    done = benchmark("--gpu", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 1
    assert "needs CuPy and a working GPU" in done.stderr


@pytest.mark.parametrize("flags", ["--shrink", "--gpu", "--rows pool", "--modes train"])
def test_partial_runs_cannot_overwrite_the_manual(flags, capsys):
    with pytest.raises(SystemExit):
        command.parse(["--write", *flags.split()])
    assert "only whole sections" in capsys.readouterr().err


def test_every_row_runs_and_trains():
    ours = Cupyops(gpu=False, threads=get_num_threads())
    for workload in WORKLOADS.values():
        small = workload.shrunk()
        trains = "train" in small.modes
        y, *gradients = ours.prepare(small, "train" if trains else "forward")()
        inputs = [operands(small)[name] for name in small.differentiable if name in operands(small)]
        assert [g.shape for g in gradients] == [x.shape for x in inputs], small.name
        assert np.isfinite(ours.to_numpy(y)).all(), small.name


def test_a_failing_entry_is_reported_and_not_timed(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    broken = replace(WORKLOADS["tiny-conv"], params={"stride": 0})
    with closing(Arena(gpu=False, rounds=1, budget=0)) as arena:
        assert arena.race([Entry(OURS, broken, 1)], "forward") == {}
    (problem,) = arena.problems
    assert problem.reason.startswith("ValueError: conv2d")


def test_an_entry_that_disagrees_with_its_peer_is_reported_and_not_timed(monkeypatch):
    def answer(contender, threads, function, *args):
        result = np.ones(3) * (1.01 if contender == OURS else 1)
        return ([digest(result)], Work(1, 1)) if function is worker.prepare else 1.0

    arena = Arena(gpu=False, rounds=1, budget=0)
    monkeypatch.setattr(arena, "call", answer)
    ours, peer = (Entry(name, WORKLOADS["tiny-conv"], 1) for name in (OURS, PYTORCH))
    assert list(arena.race([ours, peer], "forward")) == [peer]
    reason = "against pytorch, result 0 has a relative error of 1.0e-02"
    assert arena.problems == [(OURS, "tiny-conv", "forward", reason)]


def test_digests_forgive_rounding_and_layout_but_not_one_wrong_element():
    x = np.random.default_rng(0).random((30, 101, 103), np.float32) + 1
    expected = [digest(x)]
    assert (
        disagreement([digest(np.asfortranarray(x * np.float32(1 + 1e-6)))], expected, 1e-4) is None
    )
    assert "shape" in disagreement([digest(x.reshape(30, -1))], expected, 1e-4)
    for position in (0, x.size // 2, x.size - 1):
        for value in (0, np.nan):
            wrong = x.copy()
            wrong.flat[position] = value
            assert "relative error" in disagreement([digest(wrong)], expected, 1e-4)


def test_floor_counts_each_array_once_and_two_operations_per_tap():
    work = count_work(WORKLOADS["tiny-conv"], "forward", [(1, 2, 4, 4)])
    assert work == Work(bytes=4 * (32 + 36 + 32), flops=2 * 32 * 18)
    assert work.floor(Work(bytes=100, flops=1e9)) == 4
    assert work.floor(Work(bytes=1e9, flops=576)) == 2


def test_summary_takes_geometric_means_and_lists_losses(tmp_path):
    rows = [
        row("pool-vgg", cupyops=1, pytorch=32, openvino=2),
        row("pool-c3d", cupyops=2, pytorch=4, onnxruntime=1),
    ]
    assert tables.families("", rows, with_targets=True).rows[0][2] == "1.00× (1.2, missed)"
    against_pytorch, against_fastest = tables.speedups(rows)
    assert against_pytorch == {("max_pool", "forward"): pytest.approx(8)}
    lost = ["pool-c3d", "forward", "onnxruntime", "0.50× (0.8, missed)"]
    assert tables.losses("", rows).rows == [lost]
    assert tables.times("", "", rows).header[:3] == ["Row", OURS, PYTORCH]
    chart.draw(against_fastest, tmp_path / "chart.svg")
    assert ">max_pool<" in (tmp_path / "chart.svg").read_text(encoding="utf-8")


def test_a_page_without_the_region_can_be_left_alone(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Prose.\n")
    fill_regions(page, [Table("headline", "Title", ["a"], [["b"]])], append=False)
    assert page.read_text() == "Prose.\n"
