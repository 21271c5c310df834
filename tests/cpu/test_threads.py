import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from cupyops.core.settings import config
from cupyops.cpu import has_openmp
from cupyops.cpu.runtime import threads
from tests.families import gathered
from tests.operators.catalogue import catalogue
from tests.operators.checks import gradients
from tests.operators.seeded import normal
from tests.scripts import run_script

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc and affinity")
needs_openmp = pytest.mark.skipif(not has_openmp, reason="a build without OpenMP has one thread")

# Each is large enough to be shared among threads, and each way of sharing is here.
SHARED_OUT = gathered("cpu_cases", "shared_out")


def results(call, cpu):
    if not call.inputs:
        return list(call.run(cpu))
    y, grads = gradients(call, cpu, normal(*call.run(cpu)[0].shape))
    return [y, *grads.values()]


@pytest.mark.parametrize("call", SHARED_OUT + catalogue(batch=300), ids=str)
def test_thread_count_changes_no_bit(call, cpu, set_threads):
    call = call.astype("float32")
    set_threads(1)
    expected = [array.tobytes() for array in results(call, cpu)]
    for count in (2, 3, 8):
        set_threads(count)
        assert [array.tobytes() for array in results(call, cpu)] == expected, f"{count} threads"


def test_python_threads_call_at_once_with_their_own_settings(cpu):
    calls = [call.astype("float32") for call in SHARED_OUT]
    expected = [results(call, cpu) for call in calls]
    together = threading.Barrier(8)

    def work(number):
        with cupyops.using_config("check_values", number % 2 == 0):
            together.wait(60)
            found = [results(call, cpu) for call in calls]
            assert config.check_values == (number % 2 == 0)
        return found

    with ThreadPoolExecutor(8) as executor:
        for found in executor.map(work, range(8)):
            for actual, wanted in zip(found, expected, strict=True):
                for a, b in zip(actual, wanted, strict=True):
                    assert_array_equal(a, b)


@pytest.mark.parametrize("call", SHARED_OUT, ids=str)
def test_kernels_release_the_gil(call, cpu):
    """With no forced switches, the other thread runs only if a kernel lets it."""
    arrays, woken, go = call.astype("float32").put(cpu), [], threading.Event()
    other = threading.Thread(target=lambda: woken.append(go.wait()))
    interval = sys.getswitchinterval()
    call(arrays)  # NumPy may release the GIL while a plan is made
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        assert any(call(arrays) and woken for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@needs_openmp
def test_limit_is_local_to_a_thread(set_threads):
    set_threads(np.int64(3))
    with threads.limit_threads(1), ThreadPoolExecutor(1) as executor:
        assert cupyops.get_num_threads() == 1
        assert executor.submit(cupyops.get_num_threads).result() == 3
    assert cupyops.get_num_threads() == 3


@pytest.mark.parametrize(
    ("count", "error"),
    [(0, ValueError), (-1, ValueError), (2**31, ValueError), (2.0, TypeError), (True, TypeError)],
)
def test_bad_thread_counts_are_refused(count, error):
    with pytest.raises(error, match=f"set_num_threads: expected n .* got {count}"):
        cupyops.set_num_threads(count)


@pytest.mark.parametrize(("setting", "count"), [("3", 3), (" 5,2", 5)])
def test_default_follows_omp_num_threads(setting, count, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert threads.default_threads() == count


@needs_openmp
def test_threadpoolctl_limits_the_default_but_not_a_chosen_count():
    script = """
        import cupyops, threadpoolctl
        with threadpoolctl.threadpool_limits(1):
            assert cupyops.get_num_threads() == 1
        assert cupyops.get_num_threads() == 3
        with threadpoolctl.threadpool_limits(8):
            assert cupyops.get_num_threads() == 3
        cupyops.set_num_threads(2)
        with threadpoolctl.threadpool_limits(1):
            assert cupyops.get_num_threads() == 2
    """
    run_script(script, OMP_NUM_THREADS="3")


@linux_only
@pytest.mark.parametrize("setting", ["", "0", "many"])
@pytest.mark.parametrize(("quotas", "count"), [([], 6), ([4, 9], 4)])
def test_default_follows_affinity_and_quota(setting, quotas, count, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)))
    monkeypatch.setattr(threads, "cgroup_quotas", lambda: quotas)
    assert threads.default_threads() == count


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, {3}),
        ("0::/", {"cpu.max": "50000 100000"}, {1}),
        ("3:cpu,cpuacct:/a", {"cpu,cpuacct/cpu.cfs_quota_us": "200000"}, {2}),
        ("3:cpu,cpuacct:/a\n2:memory:/a", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, set()),
        ("", {}, set()),
    ],
)
def test_cgroup_quotas_are_read(membership, files, quotas, tmp_path):
    files = files | {"cpu,cpuacct/cpu.cfs_period_us": "100000"}
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n" if text else "")
    assert set(threads.cgroup_quotas(str(tmp_path))) == quotas


def test_forked_child_neither_hangs_nor_errs():
    run_script("""
        from tests.cpu.forking import convolve, in_child
        convolve(threads=2)
        in_child(convolve)
        in_child(lambda: convolve(threads=4))
        in_child(lambda: in_child(convolve))
        convolve()
    """)
