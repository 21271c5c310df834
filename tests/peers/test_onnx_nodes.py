"""The node tests that the `onnx` package ships, for every operator that we have."""

import warnings

import onnx
import pytest
from numpy.testing import assert_allclose
from onnx.backend.test.loader import load_model_tests

from tests.peers import onnx_layers, onnx_resampling

OPERATORS = onnx_layers.OPERATORS | onnx_resampling.OPERATORS
OUT_OF_SCOPE = onnx_layers.OUT_OF_SCOPE | onnx_resampling.OUT_OF_SCOPE


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):  # from generating other operators' cases
        loaded = load_model_tests(kind="node")
    return {case.name: case for case in loaded if len(case.model.graph.node) == 1}


def test_every_case_out_of_scope_exists(cases):
    assert OUT_OF_SCOPE.keys() <= cases.keys()


@pytest.mark.parametrize("op_type", OPERATORS)
def test_node_cases(device, cases, op_type):
    ours = [case for case in cases.values() if case.model.graph.node[0].op_type == op_type]
    in_scope = [case for case in ours if case.name not in OUT_OF_SCOPE]
    assert in_scope
    for case in in_scope:
        node, (inputs, outputs) = case.model.graph.node[0], case.data_sets[0]
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        results = OPERATORS[op_type](device, *inputs, **attributes)
        for actual, expected in zip(results[: len(outputs)], outputs, strict=True):
            assert_allclose(actual, expected, case.rtol, case.atol, err_msg=case.name, strict=True)
