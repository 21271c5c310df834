"""Run a small U-Net over a Zarr volume that is larger than the Dask workers' total memory.

The volume is an MRI scan, tiled until it is large enough, in a temporary folder. The weights are
random, so the result means nothing; it is compared with that of the same function on a NumPy array.
"""

import argparse
import math
import resource
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

import dask.array as da
import numpy as np
import psutil
import samples
import zarr
from dask.distributed import Client, LocalCluster, Worker, as_completed, futures_of
from dask.utils import format_bytes
from tqdm import tqdm

import cupyops
import cupyops.dask

WORKERS = 2
KERNELS = {
    "first": (4, 1, 3, 3, 3),
    "middle": (8, 4, 3, 3, 3),
    "up": (8, 4, 2, 2, 2),
    "last": (4, 8, 3, 3, 3),
    "head": (1, 4, 1, 1, 1),
}
REACH = 6  # A voxel of the result depends on no input further away.


def unet(ops: ModuleType, volume: Any, weights: dict[str, Any]) -> Any:
    """Give a probability for each voxel of (D, H, W), with `cupyops` or `cupyops.dask` as `ops`.

    Batch normalisation has its statistics already. Instance or group normalisation would make Dask
    hold a whole layer while it measured them, which at this size means on disk.
    """
    x = ops.conv3d(volume[None, None], weights["first"], padding=1)
    skip = ops.relu(ops.batch_norm(x, weights["mean"], weights["variance"]))
    x = ops.conv3d(ops.max_pool3d(skip, 2), weights["middle"], padding=1, activation="relu")
    x = ops.conv_transpose3d(x, weights["up"], stride=2)
    x = ops.concatenate([x, skip], axis=1)
    x = ops.conv3d(x, weights["last"], padding=1, activation="relu")
    return ops.conv3d(x, weights["head"], activation="sigmoid")[0, 0]


def random_weights() -> dict[str, Any]:
    """Stand in for a trained network's."""
    rng = np.random.default_rng(0)
    mean, variance = rng.uniform(0.05, 0.1, (2, KERNELS["first"][0])).astype(np.float32)
    return {"mean": mean, "variance": variance} | {
        name: cupyops.PackedWeight(
            rng.standard_normal(shape, np.float32) / math.prod(shape[1:]) ** 0.5
        )
        for name, shape in KERNELS.items()
    }


def tiled_scan(size: int) -> da.Array:
    """Give a volume of at least `size` bytes, in chunks of 1.8 MB.

    They are small because the widest layer has eight channels, and Dask holds some cross-sections
    of each layer.
    """
    chunk = np.tile(samples.mri_volume()[0, 0], (2, 1, 1))
    slabs = math.ceil(size / (4 * chunk.nbytes))
    return da.tile(da.from_array(chunk, chunks=-1), (slabs, 2, 2))


def store(volume: da.Array, path: Path, label: str) -> None:
    """Write a volume to Zarr on the cluster, with a progress bar."""
    target = zarr.create_array(
        path,
        shape=volume.shape,
        chunks=volume.chunksize,
        dtype=volume.dtype,
        compressors=zarr.codecs.BloscCodec(cname="lz4"),
        config={"write_empty_chunks": True},
    )
    # No list keeps the futures: while one lives, the workers remember every task that led to it.
    writes = as_completed(futures_of(volume.store(target, lock=False, compute=False).persist()))
    for future in tqdm(writes, label, writes.count(), unit="chunk"):
        future.result()


def error_across_chunks(source: Path, target: Path, weights: dict[str, Any]) -> float:
    """Compare the first slices, which cross chunks both ways, with the call on a NumPy array."""
    expected = unet(cupyops, zarr.open_array(source)[:64], weights)[:-REACH]
    return float(np.abs(zarr.open_array(target)[: len(expected)] - expected).max())


def memory_used(dask_worker: Worker) -> tuple[int, int]:
    """Give the bytes that a worker held at its peak, and those that it has spilled to disk."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    spilled = dask_worker.data.cumulative_metrics["disk-write", "bytes"]
    return peak * (1 if sys.platform == "darwin" else 1024), int(spilled)


def main() -> None:
    """Write the volume, process it, and check the result."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worker-memory", type=int, default=800, help="MiB each (default: 800)")
    parser.add_argument("--times", type=float, default=2, help="volume over memory (default: 2)")
    arguments = parser.parse_args()
    if not 0 < arguments.times < math.inf:
        parser.error(f"expected a positive --times, got {arguments.times}")
    limit = arguments.worker_memory * 2**20
    # Workers import what this process has. Dask pauses one that is nearly full, perhaps for ever.
    imports = psutil.Process().memory_info().rss
    if limit < 2 * imports:
        parser.error(
            f"expected --worker-memory of at least {math.ceil(2 * imports / 2**20)}, twice what "
            f"the imported packages take here, got {arguments.worker_memory}"
        )

    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=limit,
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        source, target = Path(folder, "volume.zarr"), Path(folder, "result.zarr")
        store(tiled_scan(int(arguments.times * WORKERS * limit)), source, "writing the volume")
        volume, weights = da.from_zarr(zarr.open_array(source)), random_weights()
        store(unet(cupyops.dask, volume, weights), target, "running the U-Net")
        peaks, spilled = zip(*client.run(memory_used).values(), strict=True)
        error = error_across_chunks(source, target, weights)

    print(f"workers  {WORKERS} processes, {format_bytes(WORKERS * limit)} in all")
    print(f"volume   {volume.shape}, {format_bytes(volume.nbytes)}")
    print(f"peak     {format_bytes(max(peaks))} in a worker, of {format_bytes(limit)}")
    print(f"spilled  {format_bytes(sum(spilled))}")
    print(f"largest difference from the in-memory call: {error:.1e}")
    if not error < 1e-5:
        sys.exit("large_volume.py: the chunked result is wrong")


if __name__ == "__main__":
    main()
