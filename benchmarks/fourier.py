"""Find the kernel from which a Fourier transform beats our direct convolution of one channel.

Kernels grow a little at a time, and the first that loses is printed. Every library has the
same number of threads, and gives a result of the input's size.
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import scipy.fft
import scipy.signal

import cupyops
from benchmarks.devices import median_seconds
from benchmarks.options import count
from benchmarks.report import Table, milliseconds

SHAPES = ((1_000_000,), (2048, 2048), (64, 256, 256))
_FIRST_SIDES = (101, 11, 5)  # by rank; OpenCV sums smaller kernels directly
_TURNS, _TURN_SECONDS = 2, 0.02

Convolve = Callable[[np.ndarray, np.ndarray], object]


def ours(x: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Correlate directly."""
    convolve = getattr(cupyops, f"conv{x.ndim}d")
    return convolve(x[None, None], kernel[None, None], padding="same")


def rivals(rank: int, threads: int) -> dict[str, Convolve]:
    """Give the functions that go through a Fourier transform."""
    found = {
        "fftconvolve": lambda x, kernel: scipy.signal.fftconvolve(x, kernel, "same"),
        "oaconvolve": lambda x, kernel: scipy.signal.oaconvolve(x, kernel, "same"),
    }
    if rank < 3:
        import cv2

        cv2.setNumThreads(threads)
        found["cv2.filter2D"] = lambda x, kernel: cv2.filter2D(
            np.atleast_2d(x), -1, np.atleast_2d(kernel), borderType=cv2.BORDER_CONSTANT
        )
    return found


def _seconds(convolve: Convolve, x: np.ndarray, kernel: np.ndarray) -> float:
    time.sleep(0.02)  # for the last library's threads to stop spinning
    call = partial(convolve, x, kernel)
    return min(median_seconds(call, False, _TURN_SECONDS) for _ in range(_TURNS))


def break_evens(shape: tuple[int, ...], threads: int) -> Iterator[list[str]]:
    """Give a row for each rival that wins with a kernel no larger than the input."""
    rng, rank = np.random.default_rng(0), len(shape)
    x, side, left = rng.random(shape, np.float32), _FIRST_SIDES[rank - 1], rivals(rank, threads)
    latest = dict.fromkeys(left, 0.0)
    while left and side <= min(shape):
        kernel = rng.random((side,) * rank, np.float32)
        direct = _seconds(ours, x, kernel)
        # A transform's time hardly changes, so it is taken again only when ours comes near.
        for name in [name for name in left if latest[name] < 2 * direct]:
            latest[name] = _seconds(left[name], x, kernel)
            if latest[name] < direct:
                del left[name]
                sizes = ("×".join(map(str, array.shape)) for array in (x, kernel))
                yield [name, *sizes, milliseconds(direct), milliseconds(latest[name])]
        side = side + max(2, side // (5 * rank)) | 1


def main(argv: Sequence[str] | None = None) -> None:
    """Print the table."""
    parser = argparse.ArgumentParser("python -m benchmarks.fourier", description=__doc__)
    add = parser.add_argument
    add("--shape", type=count, nargs="+", help="of one input, in place of the usual three")
    add("--threads", type=count, default=cupyops.get_num_threads(), help="default: %(default)s")
    args = parser.parse_args(argv)
    if args.shape and len(args.shape) > 3:
        parser.error("--shape takes one to three sizes")
    cupyops.set_num_threads(args.threads)
    with scipy.fft.set_workers(args.threads):
        shapes = [tuple(args.shape)] if args.shape else SHAPES
        body = [row for shape in shapes for row in break_evens(shape, args.threads)]
    title = "The smallest float32 kernels on which a Fourier transform wins, in ms"
    header = ["Function", "Input", "Kernel", "cupyops", "Transform"]
    print(Table("fourier", title, header, body, labels=3).markdown())


if __name__ == "__main__":
    main()
