"""What earlier releases pickled still loads. tests/peers has the part that needs PyTorch."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
import cupyops.dask
from tests.scripts import run_script
from tests.stored.releases import RELEASES, assert_public_names_load, each_release, load


def test_a_release_is_stored():
    assert RELEASES


@each_release
@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
def test_variables(release, protocol):
    stored = pickle.loads(load(release, "variables")[protocol])
    trained, frozen, computed = stored["trained"], stored["frozen"], stored["computed"]
    values = np.float32([[1, 2], [3, 4]])
    assert all(type(x) is cupyops.Variable and x.creator is None for x in stored.values())
    assert (trained.name, trained.requires_grad) == ("weight", True)
    assert_array_equal(trained.array, values, strict=True)
    assert_array_equal(trained.grad, 2 * values, strict=True)
    assert (frozen.name, frozen.requires_grad, frozen.grad) == (None, False, None)
    assert_array_equal(frozen.array, np.float16([5, 6]), strict=True)

    (trained * computed * frozen).sum().backward()
    assert_array_equal(trained.grad, 2 * values + 2 * values * [5, 6])
    assert_array_equal(computed.grad, values * [5, 6])
    assert frozen.grad is None


@each_release
@pytest.mark.parametrize(
    "module", [cupyops, cupyops.gradient_check, cupyops.dask], ids=lambda module: module.__name__
)
def test_public_names(release, module):
    assert_public_names_load(release, module)


@each_release
@pytest.mark.parametrize("name", ["relu", "conv2d", "using_config"])
def test_a_function_loads_before_the_package_is_imported(release, name):
    stored = load(release, "public_names")["cupyops"][name]
    run_script(f"""
        import pickle
        function = pickle.loads({stored!r})
        import cupyops
        assert function is cupyops.{name}
    """)
