import platform
import sys
import tracemalloc

import pytest

import cupyops
from tests.boxes.cases import ROI
from tests.convolution.builders import conv
from tests.deformable.builders import deform_conv
from tests.scripts import run_script

# A column matrix would be 25 or 27 times the input.
LAYERS = [
    conv((1, 16, 160, 160), 16, (5, 5), padding=2),
    conv((1, 32, 24, 32, 32), 32, (3, 3, 3), padding=1),
    conv((1, 16, 24, 32, 32), 16, (3, 3, 3), padding=1, groups=16),
    deform_conv((1, 128, 48, 48), 16, (5, 5), padding=2),
]


@pytest.mark.parametrize("call", LAYERS, ids=str)
def test_second_derivative_builds_no_column_matrix(call, set_threads):
    set_threads(2)
    inputs = {key: cupyops.Variable(array) for key, array in call.astype("float32").inputs.items()}
    tracemalloc.start()
    try:
        (gx,) = cupyops.grad(call(inputs), [inputs["input"]], enable_double_backprop=True)
        cupyops.grad([gx], list(inputs.values()))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert inputs["input"].array.nbytes < peak < 12 * inputs["input"].array.nbytes


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs malloc_trim and /proc")
@pytest.mark.parametrize("name", ROI)
def test_many_boxes_take_a_tenth_of_the_input(name):
    """Their geometry is in C++ vectors, which tracemalloc does not see."""
    script = f"""
        import numpy as np, cupyops
        from benchmarks.worker import peak_during
        x = cupyops.Variable(np.ones((1, 4, 4096, 4096), np.float32))
        corners = np.random.default_rng(0).uniform(0, 4000, (150_000, 2))
        boxes = np.column_stack([np.zeros(len(corners)), corners, corners + (90, 4)])
        limit = x.array.nbytes / 10
        assert peak_during(lambda: cupyops.{name}(x.array, boxes, 2)) < limit
        y = cupyops.{name}(x, boxes, 2)
        gy = np.ones_like(y.array)
        assert peak_during(lambda: cupyops.grad([y], [x], [gy])) < x.array.nbytes + limit
    """
    run_script(script, OMP_NUM_THREADS="2")


@pytest.mark.skipif(sys.platform != "linux", reason="reads its own size from /proc")
def test_failed_allocation_inside_a_kernel_raises():
    """The results are tiny, but the channels-last copy does not fit."""
    script = """
        import resource, numpy as np, pytest, cupyops
        x = np.zeros((1, 32, 2048, 2048), np.float32)
        small = np.ones((1, 32, 1, 1), np.float32)
        box = np.array([[0, 0, 0, 2047, 2047]])
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + x.nbytes // 2, resource.RLIM_INFINITY))
        with pytest.raises(MemoryError):
            cupyops.deform_conv2d(x, x[:, :2], small)
        assert not cupyops.roi_pool(x, box, 1).any()
    """
    run_script(script, OMP_NUM_THREADS="1")
