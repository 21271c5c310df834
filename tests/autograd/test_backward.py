"""The backward pass: what it computes, what it shares and what it frees."""

import gc
import itertools
import threading
import warnings
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from cupyops import FunctionNode, Variable, grad, using_config
from cupyops.core.settings import config


class Spy(FunctionNode):
    """The sum of its inputs. It reports each backward call."""

    def __init__(self, report):
        self.report = report

    def forward(self, inputs):
        return (sum(inputs),)

    def backward(self, target_input_indexes, grad_outputs):
        self.report(target_input_indexes)
        return grad_outputs * len(target_input_indexes)


def scalar(value):
    return Variable(np.array(float(value)))


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_leaves_accumulate_and_the_upstream_gradient_stays(device):
    x = Variable(device.put([1.0, 2.0]))
    y = x * x + x
    y.grad = device.put([1.0, 10.0])
    for times in 1, 2:
        y.backward()
        assert_array_equal(device.get(x.grad), [3 * times, 50 * times])
        assert_array_equal(device.get(y.grad), [1, 10])


@pytest.mark.parametrize("retain_grad", [False, True])
def test_retain_grad(retain_grad):
    x = scalar(2)
    h = x * 3
    (h * h).backward(retain_grad=retain_grad)
    assert (h.grad, x.grad) == (12 if retain_grad else None, 36)


def test_double_backprop_is_asked_for():
    x = scalar(2)
    (x**3).backward()
    assert x.grad_var.creator is None
    x.cleargrad()
    with cupyops.no_backprop_mode(), cupyops.force_backprop_mode():
        (x**3).backward(enable_double_backprop=True)
    assert float(grad([x.grad_var], [x])[0]) == 12


def test_grad_counts_each_output_and_writes_nothing():
    x, unused, constant = scalar(2), scalar(1), Variable(np.array(3.0), requires_grad=False)
    h = x * constant
    y = h * h
    gx, gh, gy, *missing = grad([y, y, h], [x, h, y, unused, constant])
    assert (float(gx), float(gh), float(gy), missing) == (75, 25, 2, [None, None])
    assert x.grad is h.grad is y.grad is None


def test_only_the_wanted_gradients_are_computed():
    calls = []
    a, b = scalar(1), scalar(2)
    (h,) = Spy(calls.append).apply((a,))
    (y,) = Spy(calls.append).apply((h, np.array(1.0), b))
    grad([y], [b])
    grad([y], [h])
    y.backward()
    assert calls == [(2,), (0,), (0, 2), (0,)]


def test_a_node_runs_once_however_many_paths_reach_it():
    calls = []
    x = scalar(1)
    (y,) = Spy(calls.append).apply((x,))
    for _ in range(40):
        y = y + y * 1
    assert float(grad([y], [x])[0]) == 2**40
    assert len(calls) == 1


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize("last", [lambda y: y, lambda y: y * 1, lambda y: y.sum()])
def test_gradients_share_no_memory(device, last, double):
    leaves = a, b, c = [Variable(device.put(np.ones(shape))) for shape in [(2, 2), (2, 2), 4]]
    y = last(a + b.T + c.reshape(2, 2))
    y.grad = device.put(np.ones(y.shape))
    y.backward(enable_double_backprop=double)
    returned = grad([y], [*leaves, a, y], [y.grad], enable_double_backprop=double)
    arrays = [y.grad, *(x.grad for x in leaves), *(gx.array for gx in returned)]
    for array in arrays:
        array += 1
    for array in arrays:
        assert_array_equal(device.get(array), 2)


def test_unchain_backward_makes_leaves():
    x = scalar(2)
    h = x * x
    y = h * 3
    z = y * 5
    y.unchain_backward()
    z.backward()
    assert y.creator is h.creator is x.grad is None
    assert y.grad == 5


def test_a_failure_leaves_the_graph_and_the_settings_usable():
    divisors = itertools.count()
    a, b = scalar(1), scalar(2)
    with using_config("deterministic", True):
        y = Spy(lambda _: 1 / next(divisors)).apply((a,))[0] * b
    with pytest.raises(ZeroDivisionError):
        y.backward()
    assert a.grad is b.grad is None
    assert (config.enable_backprop, config.deterministic) == (True, False)
    y.backward()
    assert (a.grad, b.grad) == (2, 1)


@pytest.mark.parametrize(
    ("name", "value"), [("check_values", False), ("deterministic", True), ("winograd", False)]
)
def test_a_setting_from_either_pass_reaches_backward(name, value):
    seen = []
    x = scalar(1)

    def forward():
        return Spy(lambda _: seen.append(getattr(config, name))).apply((x,))[0]

    plain = forward()
    with using_config(name, value):
        recorded = forward()
        plain.backward()
    for y in recorded, plain:
        thread = threading.Thread(target=y.backward)
        thread.start()
        thread.join()
    assert seen == [value, value, not value]


@pytest.mark.usefixtures("no_collector")
def test_a_long_chain_is_differentiated_and_freed():
    x = scalar(1)
    y = -x
    first = weakref.ref(y.creator)
    for _ in range(99_999):
        y = -y
    y.backward()
    assert x.grad == 1
    del y
    assert first() is None


@pytest.mark.usefixtures("no_collector")
def test_double_backward_steps_need_no_collector():
    w = Variable(np.ones(100))

    def steps(count):
        for _ in range(count):
            x = Variable(np.ones(100))
            cupyops.exp(x * w).sum().backward(enable_double_backprop=True)
            w.cleargrad()
            (x.grad_var**2).sum().backward()
        return len(gc.get_objects())

    before, after = steps(2), steps(1000)
    assert after - before < 100


@pytest.mark.parametrize("use", [lambda h: h + h, lambda h: h * 2, lambda h: h / 2, cupyops.relu])
def test_an_array_that_backward_does_not_need_is_freed(use):
    x = Variable(np.ones(3))
    h = x + 1
    array, y = weakref.ref(h.array), use(h)
    del h
    assert array() is None
    assert grad([y], [x])[0] is not None


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda x: (-x).backward(), ValueError, r"got shape \(2,\) and no \.grad"),
        (lambda x: grad(x, [x]), TypeError, "outputs to be a list or tuple, got cupyops.Variable"),
        (lambda x: grad([x], [x.array]), TypeError, r"inputs\[0\] to be a Variable"),
        (lambda x: grad([x], [x], []), ValueError, "each of 1 outputs, got 0"),
        (lambda x: grad([x], [x], [np.ones(1)]), ValueError, r"shape \(2,\), got \(1,\)"),
        (lambda x: grad([x], [x], [np.ones(2, int)]), TypeError, "float64, got int64"),
    ],
)
def test_bad_arguments(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(Variable(np.ones(2)))


BOTH_REMEDIES = "(?=.*enable_double_backprop)(?=.*no_backprop_mode)"


def test_backward_with_no_graph_warns():
    x = Variable(np.ones(2))
    with cupyops.no_backprop_mode():
        unrecorded = x.sum()
    for y in unrecorded, x.detach().sum():
        with pytest.warns(UserWarning, match=BOTH_REMEDIES) as caught:
            y.backward()
        assert [warning.filename for warning in caught] == [__file__]
    assert x.grad is None


@pytest.mark.parametrize("power", [1, 3])
@pytest.mark.parametrize("beside_a_score", [False, True])
@pytest.mark.parametrize("through_grad", [False, True])
def test_a_penalty_without_double_backprop_warns(power, beside_a_score, through_grad):
    x, w = Variable(np.ones(2)), Variable(np.ones(2))
    score = (w * x**power).sum()
    score.backward()
    gx = grad([score], [x])[0] if through_grad else x.grad_var
    with pytest.warns(UserWarning, match=BOTH_REMEDIES):
        ((gx**2).sum() + (score if beside_a_score else 0)).backward()


@pytest.mark.filterwarnings("error")
def test_deliberate_constants_and_new_leaves_do_not_warn():
    w = Variable(np.ones(2))
    (gw,) = grad([(w**2).sum()], [w])
    (w * gw.detach()).sum().backward()
    with cupyops.no_backprop_mode():
        stepped = w - 0.25 * gw
    (stepped**2).sum().backward()
    gw.requires_grad = True
    gw.sum().backward()
    assert [x.grad.tolist() for x in (w, stepped, gw)] == [[2, 2], [1, 1], [1, 1]]


def test_grad_warns_of_an_unrecorded_gradient_unless_it_lies_behind_an_input():
    w = Variable(np.ones(2))
    loss = (w**3).sum()
    (gw,) = grad([loss], [w])
    for output in gw, loss + (gw**2).sum():
        with pytest.warns(UserWarning, match=f"grad: {BOTH_REMEDIES}"):
            grad([output], [w])
    stepped = w - gw
    with warnings.catch_warnings(action="error"):
        assert grad([stepped**2], [stepped])[0].array.tolist() == [-4, -4]


def test_an_upstream_gradient_is_not_taken_for_a_flag():
    with pytest.raises(TypeError, match=r"retain_grad to be a bool, .* set \.grad first"):
        Variable(np.ones(2)).sum().backward(np.array(0.5))
