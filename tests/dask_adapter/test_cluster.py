"""The operators on real worker processes, on loopback."""

import os
import re
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster, get_task_stream

import cupyops
import cupyops.dask
from tests.dask_adapter.chunking import assert_close

EXAMPLE = Path(__file__).parents[2] / "examples" / "large_volume.py"


def test_workers_share_a_chain_of_operators():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 4, 13, 17, 19), np.float32)
    w = rng.standard_normal((6, 2, 3, 3, 3), np.float32)

    def network(ops, x):
        y, indices = ops.max_pool3d(x, 3, 2, 1, ceil_mode=True, return_indices=True)
        return y, indices, ops.avg_pool3d(ops.conv3d(y, w, padding=2, dilation=2, groups=2), 2)

    lazy = network(cupyops.dask, da.from_array(x, chunks=(1, 3, 5, (1, 9, 7), 10)))
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        with get_task_stream() as stream:
            y, indices, averages = da.compute(*lazy)
        assert len({task["worker"] for task in stream.data}) == 2
        assert len({os.getpid(), *client.run(os.getpid).values()}) == 3

    expected = network(cupyops, x)
    np.testing.assert_array_equal(y, expected[0], strict=True)
    np.testing.assert_array_equal(indices, expected[1], strict=True)
    assert_close(averages, expected[2])


def test_example_processes_more_than_the_workers_can_hold():
    command = [sys.executable, EXAMPLE, "--worker-memory", "300", "--times", "2"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert re.search(r"workers .* 600.00 MiB in all\nvolume .* 1\.\d+ GiB", result.stdout)
    assert re.search(r"smoothing and pooling: 100%", result.stderr)
    assert "Restarting worker" not in result.stderr
