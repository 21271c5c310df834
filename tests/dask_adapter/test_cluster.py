"""The operators on real worker processes, on loopback."""

import os
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster, get_task_stream

import cupyops
import cupyops.dask
from cupyops.cpu.runtime import buffers
from tests.dask_adapter.chunking import assert_close
from tests.dask_adapter.test_network import unet, volume_and_weights

EXAMPLE = Path(__file__).parents[2] / "examples" / "large_volume.py"


def idle_bytes_after_freeing(size):
    buffers.empty((size,), np.uint8)
    return buffers.idle_bytes()


def test_workers_share_a_chain_of_operators():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 4, 13, 17, 19), np.float32)
    w = rng.standard_normal((6, 2, 3, 3, 3), np.float32)

    def network(ops, x):
        y, indices = ops.max_pool3d(x, 3, 2, 1, ceil_mode=True, return_indices=True)
        return y, indices, ops.avg_pool3d(ops.conv3d(y, w, padding=2, dilation=2, groups=2), 2)

    lazy = network(cupyops.dask, da.from_array(x, chunks=(1, 3, 5, (1, 9, 7), 10)))
    volume, weights = volume_and_weights(np.float32, cupyops.PackedWeight)
    labels = unet(cupyops.dask, da.from_array(volume, chunks=(1, 2, 8, 12, 18)), weights)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, memory_limit="1GiB", **options) as cluster,
        Client(cluster) as client,
    ):
        with get_task_stream() as stream:
            y, indices, averages = da.compute(*lazy)
        assert_close(labels.compute(), unet(cupyops, volume, weights))
        assert len({task["worker"] for task in stream.data}) == 2
        assert len({os.getpid(), *client.run(os.getpid).values()}) == 3
        assert max(client.run(idle_bytes_after_freeing, 100 << 20).values()) <= 64 << 20

    expected = network(cupyops, x)
    np.testing.assert_array_equal(y, expected[0], strict=True)
    np.testing.assert_array_equal(indices, expected[1], strict=True)
    assert_close(averages, expected[2])


def run_example(*arguments):
    command = [sys.executable, EXAMPLE, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=1200)


def test_example_refuses_a_limit_that_would_stall_the_workers():
    result = run_example("--worker-memory", "50")
    assert result.returncode == 2
    assert "expected --worker-memory of at least" in result.stderr


def test_example_on_a_small_volume():
    result = run_example("--times", "0.008")
    assert result.returncode == 0, result.stderr
    assert "volume   (96, 192, 192)" in result.stdout
    assert "running the U-Net: 100%" in result.stderr
