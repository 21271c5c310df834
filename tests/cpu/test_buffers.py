"""The cache of freed buffers. Each script starts with an empty one, in a process of its own."""

import pickle
import sys
import textwrap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name
from numpy.testing import assert_array_equal

import cupyops
from cupyops import cpu
from tests.scripts import run_script

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux's accounts")

PRELUDE = """
    import resource, time, numpy as np, pytest, cupyops
    from cupyops.cpu.runtime.buffers import configure, empty, idle_bytes
    MB = 1 << 20
    configure(1024 * MB, 1000)
    def take(*sizes):
        return [empty((int(size * MB),), np.uint8) for size in sizes]
"""


def run(script):
    run_script(textwrap.dedent(PRELUDE) + textwrap.dedent(script), OMP_NUM_THREADS="1")


def large_result():
    return cupyops.max_pool1d(np.arange(2.0**17).reshape(1, -1), 1)


def test_only_our_own_large_arrays_come_from_it():
    usual = get_handler_name()
    assert get_handler_name(large_result()) == "cupyops"
    with pytest.raises(MemoryError):
        cpu.empty((2**58,), np.uint8)
    with pytest.raises(ValueError, match="too big"):
        cpu.empty((2**40 + 1, 2**40 + 1), np.uint8)
    for array in (cpu.empty((100,), float), np.empty(2**17), large_result().copy()):
        assert get_handler_name(array) == usual == get_handler_name()


def test_results_are_ordinary_arrays():
    y, expected = large_result(), np.arange(2.0**17).reshape(1, -1)
    assert y.flags.owndata
    assert y.flags.writeable
    assert y.ctypes.data % 64 == 0
    assert_array_equal(pickle.loads(pickle.dumps(y)), expected)
    shared = np.from_dlpack(large_result())
    cpu.empty(y.shape, y.dtype).fill(-1)
    assert_array_equal(shared, expected)
    y.resize(2**18, refcheck=False)
    assert_array_equal(y, np.append(expected, np.zeros(2**17)))
    y.resize(3, refcheck=False)
    assert y.tolist() == [0, 1, 2]


def test_tracemalloc_sees_the_arrays_and_not_the_cache():
    tracemalloc.start()
    try:
        cpu.empty((1 << 20,), np.uint8)
        now, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert now < 1 << 19 < peak


def test_threads_never_share_a_buffer():
    def work(number):
        for size in range(5000, 9000, 20):
            array = cpu.empty((size,), np.int64)
            array.fill(number)
            assert (array == number).all()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))


def test_the_tightest_and_latest_buffer_is_reused_within_bounds():
    run("""
        arrays = take(1, 1, 1.25)
        addresses = [array.ctypes.data for array in arrays]
        while arrays:
            del arrays[0]
        assert take(0.5)[0].ctypes.data not in addresses
        assert [array.ctypes.data for array in take(1, 1, 1)] == [addresses[i] for i in (1, 0, 2)]

        for size in range(10, 100, 3):
            take(size)
        assert 97 * MB <= idle_bytes() <= (2 * 104 + 32) * MB
        configure(50 * MB, 1000)
        take(*[8] * 10, 60)
        assert 40 * MB < idle_bytes() <= 50 * MB
        take(*[1 / 32] * 1500)
        assert idle_bytes() == 32 * MB
    """)


@on_linux
def test_a_repeated_step_causes_no_page_faults():
    run("""
        x = cupyops.Variable(np.ones((4, 16, 128, 128), np.float32))
        w = cupyops.Variable(np.ones((16, 16, 3, 3), np.float32))
        def faults_of_step():
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            y = cupyops.avg_pool2d(cupyops.conv2d(x, w, padding=1), 2)
            cupyops.grad([y], [x, w], [y])
            return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
        counts = [faults_of_step() for _ in range(6)]
        assert min(counts[2:]) < 20 < counts[0], counts
    """)


@on_linux
def test_it_is_emptied_before_an_allocation_fails():
    run("""
        take(200, 200)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 10 * MB, resource.RLIM_INFINITY))
        assert idle_bytes() >= 400 * MB
        kept = take(390)
        assert idle_bytes() == 0
        with pytest.raises(MemoryError):
            take(390)
    """)


def test_idle_buffers_are_given_back_in_time_and_in_a_forked_child():
    run("""
        from tests.cpu.forking import in_child
        def wait_for_the_sweeper():
            assert idle_bytes() == 0
            configure(1024 * MB, 0.02)
            for _ in range(2):  # it ends when it has nothing to do, and must start again
                take(40, 40)
                while idle_bytes():
                    time.sleep(0.01)
        take(100)
        in_child(wait_for_the_sweeper)
        assert idle_bytes() >= 100 * MB
    """)
