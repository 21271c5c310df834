"""The benchmark's machinery, on shrunken rows. No time is judged here."""

import os
import re
import subprocess
import sys
import weakref
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import cupyops
from benchmarks import __main__ as command
from benchmarks import chart, overview, profile, sweep, worker
from benchmarks.arena import Arena, Entry
from benchmarks.contenders import OURS, PYTORCH
from benchmarks.contenders.ours import Cupyops
from benchmarks.digest import digest, disagreement, network_disagreement
from benchmarks.floor import Work, count_work
from benchmarks.report import Table, fill_regions
from benchmarks.run import Row
from benchmarks.sections import scientific, tables
from benchmarks.workloads import LAYOUTS, load
from benchmarks.workloads.drawing import FAMILIES, draw
from benchmarks.workloads.network import Network
from benchmarks.workloads.operands import operands
from cupyops import get_num_threads
from cupyops.core.layouts import is_channels_last
from cupyops.cpu.convolution import costs
from tests.scripts import run_script

WORKLOADS = {workload.name: workload for workload in load("core", "families", "cliffs", "tiny")}
NETWORKS = {workload.name: workload for workload in load("networks")}


def benchmark(*args, **environment):
    return subprocess.run(
        [sys.executable, "-m", "benchmarks", *map(str, args)],
        cwd=Path(__file__).parent.parent,
        env=os.environ | environment,
        capture_output=True,
        encoding="utf-8",
    )


def row(name, mode="forward", **seconds):
    return Row((WORKLOADS | NETWORKS)[name], mode, seconds, Work(1, 1))


def shown(table):
    return [[*map(str, cells)] for cells in table.rows]


def test_a_run_prints_its_tables_and_fills_a_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "Before.\n<!-- begin layers-train -->\nstale\n<!-- end layers-train -->\nAfter."
    )
    done = benchmark(
        *("--sections", "networks", "layers", "channels-last", "scaling", "scientific"),
        *("--contenders", OURS, "--rows", "dcn-edvr|^critic2d|gconv-csn|warp-affine-3d"),
        *("--shrink", "--rounds", 1, "--seconds", 0, "--threads", 1, "--write", page),
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("| dcn-edvr ") == 5
    assert done.stdout.count("| gconv-csn ") == 4
    assert done.stdout.count("| critic2d-penalty ") == 1
    assert done.stdout.count("| warp-affine-3d ") == 1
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


@pytest.mark.parametrize(
    "flags", ["--shrink", "--gpu", "--rows pool", "--modes train", "--memory-format contiguous"]
)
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


def test_a_channels_last_row_has_that_format_in_and_out_and_a_packed_weight(monkeypatch):
    seen, conv2d = {}, cupyops.conv2d
    monkeypatch.setattr(cupyops, "conv2d", lambda **named: seen.update(named) or conv2d(**named))
    ours, plain = Cupyops(gpu=False, threads=get_num_threads()), WORKLOADS["tiny-conv"]
    (y,) = ours.prepare(replace(plain, memory_format="channels_last"), "forward")()
    assert is_channels_last(seen["input"])
    assert is_channels_last(y)
    assert isinstance(seen["weight"], cupyops.PackedWeight)
    (expected,) = ours.prepare(plain, "forward")()
    assert seen["input"].flags.c_contiguous
    assert isinstance(seen["weight"], np.ndarray)
    np.testing.assert_allclose(y, expected, atol=1e-5)


def test_a_network_drops_each_value_after_its_last_use():
    network = Network((1, 2, 4, 4))
    skip = network.conv(network.input, 2, 1)
    x = network.conv(network.conv(network.conv(skip, 2, 1), 2, 1), 2, 1, residual=skip)
    network.conv(x, 2, 1)
    results, alive = [], []

    def layer(*inputs):
        alive.append([number for number, result in enumerate(results, 1) if result() is not None])
        results.append(weakref.ref(y := sum(inputs) + 1))
        return y

    assert network.chain([layer] * 5)(np.zeros(1)) == 6
    assert alive == [[], [1], [1, 2], [1, 3], [4]]


def test_the_profile_counts_every_convolution_and_its_arithmetic(capsys):
    workload = NETWORKS["unet3d-train"].shrunk()
    step = Cupyops(gpu=False, threads=get_num_threads()).prepare(workload, "train")
    recorder = profile.Recorder()
    with recorder.installed():
        calls = recorder.trace(step).calls
    first = next(call for call in calls if call.name == "conv")
    assert first.shapes == "1×1×17×17×17 16×1×3×3×3 1×16×17×17×17*"
    assert first.flops == 2 * 16 * 17**3 * 27
    products = [layer for layer in workload.network().layers if layer.is_product]
    assert sum(call.flops > 0 for call in calls) == 3 * len(products) - 1  # none for the input

    profile.main(["critic2d-penalty", "--shrink", "--repeats=1", "--memory-format=contiguous"])
    printed = capsys.readouterr().out
    assert "| conv_weight_grad " in printed
    assert "Python's share" in printed
    assert "2×32×37×37 " in printed
    assert "2×32×37×37*" not in printed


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


def test_a_networks_gradients_may_differ_across_kinks_but_its_output_may_not():
    def judged(*scales):
        results = [digest(np.full(5, scale)) for scale in scales]
        return network_disagreement(results, [digest(np.full(5, s)) for s in (1, 9, 1, 1e-8)], 1e-4)

    assert judged(1, 9.09, 0.99, -1e-8) is None
    assert judged(1.001, 9, 1, 1e-8).startswith("result 0 ")
    assert judged(1, 9, 1.2, 1e-8).startswith("result 2 ")
    assert judged(1, 9, 1, 1e-2).startswith("result 3 ")


def test_floor_counts_each_array_once_and_two_operations_per_tap():
    work = count_work(WORKLOADS["tiny-conv"], "forward", [(1, 2, 4, 4)])
    assert work == Work(bytes=4 * (32 + 36 + 32), flops=2 * 32 * 18)
    assert work.floor(Work(bytes=100, flops=1e9)) == 4
    assert work.floor(Work(bytes=1e9, flops=576)) == 2


def test_summary_takes_geometric_means_and_lists_losses():
    rows = [
        row("pool-vgg", cupyops=1, pytorch=32, openvino=2),
        row("pool-c3d", cupyops=2, pytorch=4, onnxruntime=1),
    ]
    assert shown(tables.families("", rows, with_targets=True))[0][2] == "1.00× (1.2, missed)"
    against_pytorch, _ = tables.speedups(rows)
    assert against_pytorch == {("max_pool", "forward"): pytest.approx(8)}
    lost = ["pool-c3d", "forward", "onnxruntime", "0.50× (0.8, missed)"]
    assert shown(tables.losses("", rows)) == [lost]
    assert tables.times("", "", rows).header[:3] == ["Row", OURS, PYTORCH]


def test_the_scientific_summary_holds_all_rows_to_the_targets():
    rows = [
        row("pool-vgg", cupyops=1, scipy=18, opencv=8),
        row("conv-3x3", cupyops=2, scipy=1),
        row("conv-1x1", cupyops=1, opencv=2),
    ]
    everything, pooling, _ = shown(scientific.summary(rows))
    assert everything == ["all", "2.00× (1.5)", "0.50× (0.5)", "3.00×", "0.50× (1, missed)"]
    assert pooling == ["max_pool", "8.00×", "8.00×", "18.0×", "18.0×"]


@pytest.mark.parametrize(
    ("name", "target"), [("resnet18", 0.9), ("convt-3d", 0.85), ("conv-1x1", 0.85)]
)
def test_some_rows_have_a_higher_floor(name, target):
    (lost,) = shown(tables.losses("", [row(name, cupyops=1, openvino=0.82)]))
    assert lost[-1] == f"0.82× ({target}, missed)"


def test_the_chart_joins_sections_that_were_timed_apart(tmp_path):
    page = tmp_path / "page.md"
    layers = [row("pool-vgg", cupyops=1, pytorch=32, openvino=2.5)]
    networks = [
        row("resnet18", cupyops=1, openvino=1.3),
        row("r3d-train", "train", cupyops=1, pytorch=3),
    ]
    for prefix, rows in ("", layers), ("networks-", networks):
        fill_regions(page, tables.summaries(prefix, rows, with_targets=True), append=True)
    chart.draw(page)
    drawing = (tmp_path / "page.svg").read_text(encoding="utf-8")
    labels = ["max_pool", "2.5×", "networks", "1.3×", "other_networks", "3.0×"]
    assert [label for label in labels if f">{label}<" not in drawing] == []


def test_the_overview_hides_no_loss_and_no_page_shows_a_target(tmp_path):
    page = tmp_path / "page.md"
    layers = [
        row("pool-vgg", cupyops=1, pytorch=32, openvino=2),
        row("pool-c3d", cupyops=2, pytorch=4, openvino=0.25),
        row("pool-c3d", "train", cupyops=1, pytorch=3),
        row("nms-3d", cupyops=1),
    ]
    networks = [
        row("resnet18", cupyops=1, pytorch=2),
        row("r3d-train", "train", cupyops=2, pytorch=1),
    ]
    found = [
        *tables.times_by_mode("layers", "Layers", layers, None),
        *tables.summaries("", layers, with_targets=True),
        tables.times("networks", "Networks", networks),
        Table("machine", "", ["Part", "Value"], [["Device", "Z80"], ["Threads", "2"]]),
    ]
    assert "missed" in "".join(table.markdown() for table in found)
    fill_regions(page, found, append=True)
    assert not re.search("target|missed", page.read_text(encoding="utf-8"))
    assert "2 threads of Z80" in overview.brief(page).title
    assert overview.brief(page).rows == [
        ["Whole networks", "2.00×", "0.50×", "–", "0.50×"],
        ["max_pool", "0.49×", "3.00×", "–", "0.12×"],
    ]
    assert overview.detailed(page).rows[0] == [
        "ResNet-18, 1×3×224×224",
        "2.00×",
        "–",
        "–",
        "2.00×",
        "2.00×",
    ]


def test_a_page_without_the_region_can_be_left_alone(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Prose.\n")
    fill_regions(page, [Table("headline", "Title", ["a"], [["b"]])], append=False)
    assert page.read_text() == "Prose.\n"


def test_a_sweep_runs_every_family(monkeypatch, capsys):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(sweep, "draw", lambda *name: replace(draw(*name), only=("forward",)))
    monkeypatch.setattr(sweep.Run, "rate", Work(1, 1))
    monkeypatch.setattr(sweep, "is_slow", lambda *_: True)
    sweep.main(["--count=1", "--threads=1", "--peers"])
    printed = capsys.readouterr().out
    assert f"Of {len(FAMILIES)} calls" in printed
    assert sweep.describe(draw("sampling", 1)) in printed


def test_a_sweep_lists_what_is_far_behind_a_peer_or_the_floor():
    rows = [
        row("pool-vgg", cupyops=3.1, pytorch=1),
        row("pool-c3d", cupyops=2.9, pytorch=9, scipy=1),
        row("conv-1x1", cupyops=51),
        row("conv-3x3", cupyops=9, pytorch=9, scipy=1),
        row("tiny-conv", cupyops=1e-5, pytorch=1e-6),
    ]
    listed = [cells[0] for cells in sweep.tabulate(rows, Work(1, 1)).rows]
    assert listed == ["conv-3x3", "pool-vgg", "conv-1x1"]


def test_a_sweep_times_only_its_slow_rows_again():
    disturbed, quick = row("pool-vgg", cupyops=9, pytorch=1), row("pool-c3d", cupyops=1, pytorch=1)
    calm = row("pool-vgg", cupyops=2, pytorch=1)
    run = Mock(rate=Work(1, 1), **{"compare.return_value": [calm]})
    assert list(sweep.confirmed(run, [disturbed, quick])) == [calm, quick]


def test_each_layout_has_the_same_values_in_other_memory():
    layer = WORKLOADS["tiny-conv"]
    inputs = [operands(replace(layer, layout=layout))["input"] for layout in LAYOUTS]
    assert all(np.array_equal(x, inputs[0]) for x in inputs)
    assert len({(x.strides, x.dtype.isnative) for x in inputs}) == len(LAYOUTS)


def test_the_script_that_fits_the_costs_names_every_one():
    printed = run_script("from benchmarks import costs; costs.main(['--layers', '3'])").stdout
    names = [name for name in vars(costs) if name.isupper() and name[0] != "_"]
    names.remove("WINOGRAD_BLOCKS")
    assert all(f"{name} = " in printed for name in [*names, *costs.WINOGRAD_BLOCKS._fields])
