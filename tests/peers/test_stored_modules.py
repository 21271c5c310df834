"""The modules, state dicts and programs that earlier releases stored load, and compute the same."""

import pytest
import torch
from torch.testing import assert_close

import cupyops.torch as ops
from tests.stored.releases import PROGRAMS, assert_public_names_load, each_release, load
from tests.stored.write import EachKernel, layers, program_inputs

each_module = pytest.mark.parametrize(
    "name", ["DeformConv2d", "DeformConv3d", "RoIAlign", "RoIPool"]
)


def assert_computes(module, arguments, expected):
    assert_close(module(*map(torch.tensor, arguments)), torch.tensor(expected))


@each_release
def test_public_names(release):
    assert_public_names_load(release, ops)


@each_release
@each_module
def test_a_pickled_module(release, name):
    module, arguments, expected = load(release, "modules")[name]
    assert type(module) is getattr(ops, name)
    assert_computes(module, arguments, expected)


@each_release
@each_module
def test_a_state_dict(release, name):
    (module,) = [layer for layer, _ in layers() if type(layer).__name__ == name]
    for parameter in module.parameters():  # The writer's seed would give the stored values.
        torch.nn.init.zeros_(parameter)
    module.load_state_dict(torch.load(release / "state_dicts.pt", weights_only=True)[name])
    _, arguments, expected = load(release, "modules")[name]
    assert_computes(module, arguments, expected)


def test_exported_programs():
    assert PROGRAMS
    for path in PROGRAMS:
        program = torch.export.load(path).module()
        assert_close(program(*program_inputs()), EachKernel()(*program_inputs()))
