"""Smooth and pool a Zarr volume that is several times the Dask workers' total memory.

The volume is an MRI scan, tiled until it is large enough, in a temporary folder.
"""

import argparse
import math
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
from dask.distributed import Client, LocalCluster, as_completed, futures_of
from dask.utils import format_bytes
from tqdm import tqdm

import cupyops
import cupyops.dask

WORKERS = 2
BINOMIAL = np.array([1, 2, 1], np.float32) / 4
SMOOTHING = np.einsum("i,j,k->ijk", BINOMIAL, BINOMIAL, BINOMIAL)[None, None]


def shrink(volume: Any, ops: ModuleType) -> Any:
    """Smooth and halve a (D, H, W) volume, with `cupyops` or `cupyops.dask`."""
    smooth = ops.conv3d(volume[None], SMOOTHING, padding="same")[0]
    return ops.max_pool3d(smooth, 3, stride=2, padding=1)


def tiled_scan(size: int) -> da.Array:
    """Give a volume of at least `size` bytes, in chunks of 7 MB."""
    chunk = np.tile(samples.mri_volume()[0, 0], (2, 2, 2))
    slabs = math.ceil(size / (2 * chunk.nbytes))
    return da.tile(da.from_array(chunk, chunks=-1), (slabs, 2, 1))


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
    futures = futures_of(volume.store(target, lock=False, compute=False).persist())
    for future in tqdm(as_completed(futures), label, len(futures), unit="chunk"):
        future.result()


def error_across_chunks(source: Path, target: Path) -> float:
    """Compare the first slices, which cross chunks both ways, with the call on a NumPy array."""
    expected = shrink(zarr.open_array(source)[:64], cupyops)[:-1]
    return float(np.abs(zarr.open_array(target)[: len(expected)] - expected).max())


def main() -> None:
    """Write the volume, process it, and check the result."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worker-memory", type=int, default=600, help="MiB each (default: 600)")
    parser.add_argument("--times", type=float, default=4, help="volume over memory (default: 4)")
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
        Client(cluster),
    ):
        source, target = Path(folder, "volume.zarr"), Path(folder, "pooled.zarr")
        store(tiled_scan(int(arguments.times * WORKERS * limit)), source, "writing the volume")
        volume = da.from_zarr(source)
        pooled = shrink(volume, cupyops.dask)
        store(pooled, target, "smoothing and pooling")
        error = error_across_chunks(source, target)

    print(f"workers  {WORKERS} processes, {format_bytes(WORKERS * limit)} in all")
    for name, array in ("volume", volume), ("result", pooled):
        print(f"{name}   {array.shape}, {format_bytes(array.nbytes)}")
    print(f"largest difference from the in-memory call: {error:.1e}")
    if not error < 1e-5:
        sys.exit("large_volume.py: the chunked result is wrong")


if __name__ == "__main__":
    main()
