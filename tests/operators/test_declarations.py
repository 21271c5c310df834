"""Every public operator is declared, truthfully. The other tests of completeness rest on this."""

import inspect
from typing import get_args, get_type_hints

import pytest

import cupyops
from cupyops.functions.operators import OPERATORS
from tests.families import FAMILIES
from tests.operators.catalogue import CATALOGUE

NOT_OPERATORS = {
    "FunctionNode",
    "PackedWeight",
    "Variable",
    "force_backprop_mode",
    "get_array_module",
    "get_num_threads",
    "grad",
    "no_backprop_mode",
    "set_num_threads",
    "using_config",
}
PUBLIC_OPERATORS = set(cupyops.__all__) - NOT_OPERATORS


def test_every_public_operator_is_declared():
    declared = {name: operator.function for name, operator in OPERATORS.items()}
    assert declared == {name: getattr(cupyops, name) for name in PUBLIC_OPERATORS}


def test_every_family_has_a_folder_of_tests():
    assert {operator.family for operator in OPERATORS.values()} == set(FAMILIES)


def test_the_catalogue_holds_every_public_operator():
    assert {call.name for call in CATALOGUE} == PUBLIC_OPERATORS


@pytest.mark.parametrize("name", OPERATORS)
def test_roles_follow_the_signature(name):
    operands = OPERATORS[name].operands
    parameters = inspect.signature(OPERATORS[name].function).parameters
    annotations = get_type_hints(OPERATORS[name].function)
    assert operands.keys() <= parameters.keys()
    for key, role in operands.items():
        default, annotation = parameters[key].default, annotations[key]
        assert role.optional == (default is None or type(None) in get_args(annotation)), key
        assert role.updated_if is None or role.updated_if in parameters, key


@pytest.mark.parametrize("call", CATALOGUE, ids=str)
def test_the_catalogue_sorts_its_arguments_by_role(call):
    for key, array in call.arrays.items():
        assert (key in call.inputs) == (call.role(key).gradient == "computed"), key
        assert array.dtype.kind in call.role(key).kinds, key
        assert call.role(key).listed or "[" not in key, key
    for key in call.options.keys() & OPERATORS[call.name].operands.keys():
        assert call.options[key] is None, key
