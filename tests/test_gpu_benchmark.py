"""The benchmark's run on a GPU, with made-up times in place of the contenders' processes."""

import re
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from benchmarks import __main__ as command
from benchmarks import worker
from benchmarks.arena import Arena, Entry
from benchmarks.contenders import (
    ADAPTER,
    CHANNELS_LAST,
    COLUMNS,
    OURS,
    PYTORCH,
    REFERENCE,
    TF32_PEERS,
)
from benchmarks.digest import digest
from benchmarks.floor import Work, measure_rate
from benchmarks.report import MISSING, read_region
from benchmarks.sections import gpu
from benchmarks.workloads import load

WORKLOADS = {workload.name: workload for workload in load("core", "networks")}
TF32, TF32_CHANNELS_LAST = TF32_PEERS
MICROSECONDS = {
    OURS: 100,
    ADAPTER: 110,
    COLUMNS: 150,
    PYTORCH: 200,
    CHANNELS_LAST: 120,
    TF32: 50,
    TF32_CHANNELS_LAST: 60,
}


class Pretence:
    """Answers for every process. A graph makes us four times as fast, and the peers twice."""

    def __init__(self):
        self.errors, self.prepared = {}, []

    def __call__(self, contender, threads, function, *args):
        if function is measure_rate:
            return Work(1e12, 1e13)
        if function is worker.prepare:
            self.prepared.append((contender, *args))
            return [digest(np.full(3, 1 + self.errors.get(contender, 0)))], Work(1e7, 1)
        gain = (4 if contender == OURS else 2) if args[0].graph else 1
        return MICROSECONDS[contender] / gain / 1e6

    def entrants(self, label):
        return {name for name, workload, _ in self.prepared if workload.label == label}


@pytest.fixture
def pretence(monkeypatch):
    monkeypatch.setattr(Arena, "call", pretence := Pretence())
    monkeypatch.setattr(command, "device_name", lambda gpu: "no card")
    return pretence


@pytest.fixture
def tables(pretence, tmp_path):
    """Run the default sections, and give a function that reads a table's row."""
    page = tmp_path / "page.md"
    command.main(["--gpu", "--write", str(page)])

    def read(region, first_cell):
        rows = read_region(page, region)
        return next((row for row in rows if first_cell in row.values()), None)

    return read


def test_strict_and_tf32_peers_have_means_of_their_own(tables):
    dense = tables("layers-float32-families", "dense_conv")
    assert (dense["vs strict: train"], dense["vs TF32: train"]) == ("1.20× (0.7)", "0.50×")
    pooling = tables("layers-float32-families", "max_pool")
    assert pooling["vs strict: forward"] == "1.20× (1.3, missed)"
    assert pooling["vs TF32: forward"] == MISSING
    half = tables("channels-last-float16-families", "channels_last_dense_conv")
    assert list(half.items())[1:] == [("vs strict: forward", "1.20× (0.7)")]
    assert tables("layers-float32-forward", "conv-3x3")["Floor / ours"] == "10%"


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_graph_is_set_against_a_graph(tables, dtype):
    assert tables(f"networks-{dtype}-forward", "resnet18")["vs strict"] == "1.20×"
    assert tables(f"networks-graphs-{dtype}-forward", "resnet18")["vs strict"] == "2.40×"
    gains = tables(f"other-networks-gain-{dtype}", "r3d")
    assert (gains[OURS], gains[PYTORCH]) == ("4.00×", "2.00×")


def test_each_row_has_the_contenders_that_differ_on_it(tables, pretence):
    strict, tf32 = {OURS, PYTORCH, CHANNELS_LAST}, set(TF32_PEERS)
    expected = {
        "pool-vgg": strict,
        "gconv-csn": strict | tf32,
        "convt-3d": strict | tf32 | {COLUMNS},
        "conv-stem, float16": strict | {COLUMNS, REFERENCE},
        "resnet18-train": strict | tf32 | {COLUMNS},
        "resnet18, graph": strict | tf32,
        "resnet18, float16, graph": strict | {REFERENCE},
        "roialign-box, float16": strict | {ADAPTER, REFERENCE},
        "resnet18-train, float16": set(),
        "nms-10000, float16": set(),
    }
    assert {label: pretence.entrants(label) for label in expected} == expected
    assert tables("layers-float16-methods", "conv-stem")["train"] == "1.50×"
    assert tables("networks-float32-methods", "critic2d-penalty")["penalty"] == "1.50×"
    assert tables("layers-float32-methods", "gconv-csn") is None


@pytest.mark.parametrize("contenders", [[OURS], [TF32], [COLUMNS, PYTORCH]], ids="+".join)
def test_every_section_prints_its_own_tables_with_any_peers(contenders, pretence, capsys):
    rows = "resnet18|r3d|conv-3x3$|conv-odd|dcn3d"
    for section in gpu.SECTIONS:
        command.main(["--gpu", "--sections", section, "--rows", rows, "--contenders", *contenders])
        assert re.search(rf"\| ({rows.replace('$', ' ')})", capsys.readouterr().out), section


def test_the_cpu_has_no_float16_section(capsys):
    with pytest.raises(SystemExit):
        command.parse(["--sections", "layers-float16"])
    assert "the CPU has only" in capsys.readouterr().err


def test_a_wrong_result_through_columns_fails_the_run(pretence):
    pretence.errors[COLUMNS] = 0.01
    with pytest.raises(SystemExit, match="wrong result"):
        command.main(["--gpu", "--sections", "layers", "--rows", "conv-stem"])


@pytest.mark.parametrize(
    ("dtype", "errors", "judge"),
    [
        ("float32", {TF32: 0.01, PYTORCH: 0, OURS: 0.01}, PYTORCH),
        ("float32", {TF32: 0.01, OURS: 0.01}, REFERENCE),
        ("float32", {OURS: 0, PYTORCH: 0, TF32: 0.05}, PYTORCH),
        ("float16", {PYTORCH: 0.01, OURS: 0.01}, REFERENCE),
        ("float16", {OURS: 0.001, PYTORCH: 0.05}, REFERENCE),
    ],
)
def test_no_inexact_peer_is_the_judge_or_goes_unchecked(dtype, errors, judge, pretence):
    pretence.errors, arena = errors, Arena(gpu=True, rounds=1, budget=0)
    workload = replace(WORKLOADS["conv-stem"], dtype=dtype)
    timed = arena.race([Entry(name, workload, 1) for name in errors], "forward")
    *right, wrong = errors
    assert [entry.contender for entry in timed] == right
    (problem,) = arena.problems
    assert problem[:2] == (wrong, workload.label)
    assert problem.reason.startswith(f"against {judge},")


def test_a_process_that_fails_on_a_gpu_is_replaced():
    arena, process = Arena(gpu=True, rounds=1, budget=0), mock.Mock()
    process.submit.return_value.result.side_effect = RuntimeError("cudaErrorIllegalAddress")
    arena._processes[OURS, 1] = process
    assert arena.race([Entry(OURS, WORKLOADS["conv-stem"], 1)], "forward") == {}
    process.shutdown.assert_called_once()
    assert not arena._processes
