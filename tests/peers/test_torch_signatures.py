"""What a user of cupyops.torch sees in `help`, an editor and a type checker."""

import doctest
import functools
import inspect
import re
import typing

import pytest
import torch
import torchvision

import cupyops
import cupyops.torch as ops

FUNCTIONS = [name for name in ops.__all__ if name.islower()]
each_function = pytest.mark.parametrize("name", FUNCTIONS)


def parameters(function):
    return inspect.signature(function).parameters.values()


@each_function
def test_parameters_are_those_of_the_namesake(name):
    ours, theirs = (
        [(p.name, p.kind, repr(p.default)) for p in parameters(getattr(package, name))]
        for package in (ops, cupyops)
    )
    assert ours == theirs


@each_function
def test_everything_is_annotated(name):
    function = getattr(ops, name)
    hints = typing.get_type_hints(function)
    assert set(hints) == {"return", *(p.name for p in parameters(function))}
    assert typing.Any not in hints.values()
    pair = torch.Tensor | tuple[torch.Tensor, torch.Tensor]
    assert hints["return"] == (pair if "return_indices" in hints else torch.Tensor)


@each_function
def test_each_argument_reaches_its_place(name, monkeypatch):
    function, operator = getattr(ops, name), getattr(cupyops, name)
    monkeypatch.setitem(inspect.unwrap(function).__globals__, "call", lambda *passed: passed)
    arguments = {p.name: object() for p in parameters(operator)}
    assert function(**arguments) == (operator, *arguments.values())


@each_function
def test_docstring_points_to_functions_of_the_same_name(name):
    packages = {"cupyops": cupyops, "torch": torch, "torchvision": torchvision}
    paths = re.findall(r"^([\w.]+) : ", inspect.getdoc(getattr(ops, name)), re.MULTILINE)
    assert f"cupyops.{name}" in paths
    for package, *path in (path.split(".") for path in paths):
        assert path[-1] == name
        assert callable(functools.reduce(getattr, path, packages[package]))


@pytest.mark.parametrize("name", ops.__all__)
def test_doctests(name):
    names = {"torch": torch, "cupyops": cupyops}
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(getattr(ops, name), globs=names):
        runner.run(test)
    assert runner.tries > 0 or name not in FUNCTIONS
    assert runner.failures == 0, "see the captured output"
