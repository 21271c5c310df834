"""Threads that share Variables and graphs."""

import copy
import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from cupyops import FunctionNode, Variable, grad
from cupyops.autograd.arithmetic import Add
from tests.autograd.test_backward import Spy, scalar
from tests.autograd.test_node import Exponentials
from tests.scripts import run_script


@pytest.fixture
def interrupt(monkeypatch):
    """Run `action` on another thread just as a method is first called, and give its future.

    The method goes on when the action has ended, or has had time to and must be waiting its turn.
    """
    with ThreadPoolExecutor(1) as pool:

        def arrange(kind, name, action):
            method, futures = getattr(kind, name), []

            def interrupted(*arguments):
                monkeypatch.setattr(kind, name, method)
                futures.append(pool.submit(action))
                wait(futures, timeout=0.1)
                return method(*arguments)

            monkeypatch.setattr(kind, name, interrupted)
            return lambda: futures[0].result()

        yield arrange


@pytest.mark.parametrize("shared_graph", [False, True])
@pytest.mark.parametrize("options", [{}, {"retain_grad": True, "enable_double_backprop": True}])
def test_every_gradient_is_added(device, shared_graph, options):
    x, w = device.put(np.ones((1, 32, 1, 1))), Variable(device.put(np.ones((32, 32, 1, 1))))
    y = cupyops.conv2d(x, w).sum()

    def train(_):
        for _ in range(50):
            (y if shared_graph else cupyops.conv2d(x, w).sum()).backward(**options)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(train, range(4)))
    assert_array_equal(device.get(w.grad), 200)


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        (lambda w: (w * 4).backward(), 7),
        (Variable.cleargrad, None),
        (lambda w: setattr(w, "grad", np.array(9.0)), 9),
        (lambda w: setattr(w, "grad_var", scalar(9)), 9),
    ],
)
def test_a_write_during_accumulation_is_not_lost(interrupt, action, expected):
    w = scalar(0)
    (w * 1).backward()
    finish = interrupt(Add, "forward", lambda: action(w))
    (w * 2).backward()
    finish()
    assert w.grad == expected


def test_a_cleared_upstream_gradient_stays_cleared():
    x = scalar(1)
    (y,) = Spy(lambda _: y.cleargrad()).apply((x,))
    y.grad = np.array(2.0)
    y.backward(retain_grad=True)
    assert (x.grad, y.grad) == (2, None)


def test_threads_recall_one_unused_output(interrupt):
    x = scalar(0)
    up = Exponentials().apply((x,))[0]

    def slope():
        return grad([up], [x], enable_double_backprop=True)

    finish = interrupt(FunctionNode, "_adopt", slope)
    slopes = slope(), finish()
    assert [grad(each, [x])[0].array for each in slopes] == [1, 1]


def test_a_copy_may_meet_a_first_gradient():
    class Interrupting(str):
        """The name of an attribute. Comparing it gives another thread's backward its moment."""

        __hash__ = str.__hash__

        def __eq__(self, other):
            (w * 1).backward()
            return super().__eq__(other)

    w = scalar(3)
    vars(w)[Interrupting("note")] = None
    assert float(copy.deepcopy(w)) == 3


@pytest.mark.parametrize("on_a_thread", [False, True])
def test_backward_may_run_inside_backward(on_a_thread):
    w = scalar(1)
    inner = w * 10

    def nested(_):
        if not on_a_thread:
            return inner.backward()
        thread = threading.Thread(target=inner.backward, daemon=True)
        thread.start()
        thread.join(timeout=60)

    Spy(nested).apply((w,))[0].backward()
    assert w.grad == 11


def test_a_failure_while_adding_changes_no_gradient(monkeypatch):
    a, b = scalar(1), scalar(2)
    y = a * b
    b.grad = np.array(5.0)
    with monkeypatch.context() as patch:
        patch.setattr(Add, "forward", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            y.backward()
    assert (a.grad, b.grad) == (None, 5)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(y.backward).result(timeout=60)
    assert (a.grad, b.grad) == (2, 6)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_during_accumulation_leaves_the_child_working():
    run_script("""
        import threading, time
        import numpy as np
        from cupyops import Variable
        from cupyops.autograd.arithmetic import Add
        from tests.cpu.forking import in_child

        w, adding, add = Variable(np.array(0.0)), threading.Event(), Add.forward
        w.grad = np.array(1.0)
        Add.forward = lambda *arguments: adding.set() or time.sleep(0.2) or add(*arguments)
        threading.Thread(target=(w * 2).backward).start()
        adding.wait()

        def go_on():
            thread = threading.Thread(target=(w * 4).backward)
            thread.start()
            thread.join()
            assert w.grad == 7

        in_child(go_on)
        go_on()
    """)
