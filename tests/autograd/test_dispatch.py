import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cupyops import Variable, grad
from tests.operators.seeded import normal

FUNCTIONS = {
    "ravel": np.ravel,
    "ravel by columns": lambda x: np.ravel(a=x, order="F"),
    "flip": lambda x: np.flip(x, axis=1),
    "moveaxis": lambda x: np.moveaxis(x, 0, -1),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_that_moves_elements_keeps_the_graph(device, name):
    x = normal(2, 3, 4)
    v = Variable(device.put(x))
    y = FUNCTIONS[name](v)
    assert_array_equal(device.get(y), FUNCTIONS[name](x), strict=True)
    assert_array_equal(device.get(grad([y], [v], [y.array])[0]), x)


@pytest.mark.parametrize("same", [np.array_equal, np.array_equiv])
def test_equality_is_of_the_values(same):
    v = Variable(normal(3))
    assert same(v, v.array)
    assert same(a1=v.array, a2=v)
    assert same(v, v + 0)
    assert not same(v, v + 1)


def test_equality_takes_its_options():
    v = Variable(np.array([np.nan]))
    assert not np.array_equal(v, v)
    assert np.array_equal(v, v, equal_nan=True)


@pytest.mark.parametrize(
    "function",
    [np.linalg.norm, np.median, lambda v: np.concatenate([v, v]), lambda v: np.dot(v, v)],
)
def test_the_others_refuse_to_drop_the_graph(function):
    with pytest.raises(TypeError, match="would lose the graph"):
        function(Variable(normal(3)))


def test_no_array_is_made_like_a_variable():
    with pytest.raises(TypeError, match="no implementation found"):
        np.zeros(3, like=Variable(normal(3)))
