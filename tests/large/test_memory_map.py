"""Pooling and box operators on a 3 GiB memory map, with the process's own data capped at 1 GiB.

Linux counts private writable memory against RLIMIT_DATA, and not a file that is mapped to be read.
"""

import sys

import numpy as np
import pytest

from tests.scripts import run_script

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA")

SIZE = 3 << 30
WIDTH = 1 << 15

SCRIPT = """
    import resource, tracemalloc
    import numpy as np, pytest, cupyops
    from numpy.testing import assert_allclose

    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    whole = np.memmap({path!r}, {dtype!r}, "r").reshape(1, 1, -1, {width})
    x = whole[..., {view}]
    with pytest.raises(MemoryError):
        x.copy()
    height, width = x.shape[2:]
    corner = np.array(x[..., -1024:, -1024:], x.dtype.newbyteorder("="))
    assert corner.any()

    def lean(function, *arguments, **options):
        tracemalloc.start()
        y = function(x, *arguments, **options)
        extra = tracemalloc.get_traced_memory()[1] - y.nbytes
        tracemalloc.stop()
        print(f"{{function.__name__}}: {{extra / 2**20:.1f}} MiB beyond the result")
        assert extra < x.nbytes / 10
        return y

    def check(function, *window):
        expected = function(corner, *window)
        rows, columns = expected.shape[2:]
        assert_allclose(lean(function, *window)[..., -rows:, -columns:], expected, 2e-3)

    check(cupyops.max_pool2d, 8)
    check(cupyops.max_pool2d, 128, 8)
    assert lean(cupyops.adaptive_max_pool2d, 1).item() == corner.max()
    if x.dtype.kind == "f":
        check(cupyops.avg_pool2d, 256)
        check(cupyops.avg_pool2d, 128, 8)
        means = lean(cupyops.adaptive_avg_pool2d, 8)
        assert_allclose(means[0, 0, -1, -1], corner.sum(dtype=float) * 64 / x.size, 2e-3)
        small = np.array([[0, 100, 200, 400, 600.0]])
        moved = small + np.array([0, width, height, width, height]) - [0, 1024, 1024, 1024, 1024]
        for function in cupyops.roi_pool, cupyops.roi_align:
            assert_allclose(lean(function, moved, 4), function(corner, small, 4), 2e-3)
        everything = np.array([[0, 0, 0, width, height]], float)
        assert lean(cupyops.roi_pool, everything, 1).item() == corner.max()
        means = lean(cupyops.roi_align, everything, 8, aligned=True)
        assert_allclose(means[0, 0, -1, -1], corner.sum(dtype=float) * 64 / x.size, 2e-3)
"""


@pytest.mark.parametrize(
    ("dtype", "view"),
    [("<f4", "::2"), ("<f4", "256:, 256:"), (">f4", ":"), ("<f2", ":"), ("<u2", "256:")],
)
def test_a_map_that_cannot_be_copied(tmp_path, dtype, view):
    path = tmp_path / "image"
    shape = (SIZE // np.dtype(dtype).itemsize // WIDTH, WIDTH)
    image = np.memmap(path, dtype, "w+", shape=shape)  # a sparse file of zeros
    image[-1024:, -1024:] = np.random.default_rng(0).integers(1, 1000, (1024, 1024))
    image.flush()
    script = SCRIPT.format(path=str(path), dtype=dtype, width=WIDTH, view=view)
    print(run_script(script, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="1").stdout)
    path.unlink()
