"""Run seven operators through double backward on a photograph and an MRI volume.

Prints each one's time and its error against finite differences, and saves a picture of what it
did. Uses the GPU if CuPy finds one.
"""

import argparse
import io
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import samples
from devices import array_module
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

import cupyops
from cupyops import Variable

STEP = 1e-6  # of the finite differences
TOLERANCE = 1e-5


class Sample(NamedTuple):
    """An image or a volume, four boxes on it, and the rows and columns to show enlarged."""

    name: str
    x: np.ndarray
    boxes: list[list[int]]
    detail: tuple[slice, slice]


class Operator(NamedTuple):
    """A function, its differentiable inputs, and the way to turn its result into pixels."""

    name: str
    caption: str
    function: Callable[..., Any]
    inputs: list[np.ndarray]
    picture: Callable[[np.ndarray], np.ndarray] = lambda y: y


def load_samples() -> list[Sample]:
    """Give the photograph and the volume, with boxes round what there is to see."""
    cat = [[0, 30, 62, 114, 146], [0, 182, 88, 252, 158], [0, 122, 196, 202, 276]]
    cat += [[0, 10, 200, 80, 270]]
    head = [[0, 33, 6, 15, 61, 32, 16], [0, 34, 35, 15, 62, 63, 16], [0, 16, 62, 15, 42, 88, 16]]
    head += [[0, 54, 66, 15, 78, 90, 16]]
    return [
        Sample("photograph", samples.photograph(), cat, np.s_[56:152, 24:120]),
        Sample("MRI volume", samples.mri_volume(), head, np.s_[4:56, 22:74]),
    ]


def operators(sample: Sample, xp: ModuleType) -> list[Operator]:
    """Set the operators up for a sample of either rank."""
    x, boxes = sample.x, xp.asarray(sample.boxes, np.float32)
    channels, size = x.shape[1], x.shape[2:]
    rank = len(size)
    names = [f"{name}{rank}d" for name in ("max_pool", "max_unpool", "conv", "deform_conv")]
    pool, unpool, conv, deform_conv = (getattr(cupyops, name) for name in names)

    def in_plane(value: int, across: int) -> tuple[int, ...]:
        return (across, value, value)[-rank:]

    pool_side = size[-1] // 32
    slope = np.outer([1, 2, 1], [-1, 0, 1]) / 8
    if rank == 3:
        slope = np.multiply.outer([0.25, 0.5, 0.25], slope)
    edges = np.stack([slope, slope.swapaxes(-1, -2)] * channels)[:, None]
    blur = np.full((channels, 1, *(1, 1, 3)[-rank:]), 1 / 3)
    return [
        Operator(
            names[0],
            "max pooling",
            lambda x: pool(x, in_plane(pool_side, 3), padding=1),
            [x],
        ),
        Operator(
            names[1],
            "unpooling (detail)",
            lambda x: unpool(*pool(x, in_plane(2, 1), return_indices=True), in_plane(2, 1)),
            [x],
            lambda y: 1.5 * y[..., *sample.detail],
        ),
        Operator(
            names[2],
            "grouped conv.",
            lambda x, w: conv(x, w, padding=1, groups=channels),
            [x, edges],
            lambda y: 5 * np.hypot(y[:, ::2], y[:, 1::2]),
        ),
        Operator(
            names[3],
            "deformable conv.",
            lambda x, offset, w: deform_conv(x, offset, w, padding="same"),
            [x, swirl(size, taps=3), blur],
        ),
        Operator(
            "roi_pool",
            "ROI pooling",
            lambda x: cupyops.roi_pool(x, boxes, in_plane(24, 1)),
            [x],
            mosaic,
        ),
        Operator(
            "grid_sample",
            "grid sampling",
            lambda x, grid: cupyops.grid_sample(
                x, grid, padding_mode="reflection", normalized=False
            ),
            [x, turned(size)],
        ),
        Operator(
            "interpolate",
            "cubic resizing (detail)",
            lambda x: cupyops.interpolate(x[..., *sample.detail], size, mode="cubic"),
            [x],
        ),
    ]


def swirl(size: tuple[int, ...], taps: int) -> np.ndarray:
    """Make offsets that turn each plane about its centre, the more the nearer to it."""
    rows, columns = np.indices(size)[-2:]
    position = (columns - size[-1] / 2) + 1j * (rows - size[-2] / 2)
    shift = position * (np.exp(2j * np.exp(-((abs(position) / (0.3 * size[-1])) ** 2))) - 1)
    axes = [np.zeros(size), shift.imag, shift.real][-len(size) :]
    return np.stack(axes * taps, dtype=np.float32)[None]


def turned(size: tuple[int, ...]) -> np.ndarray:
    """Make a grid, in pixels, that turns each plane and shrinks it."""
    *depth, rows, columns = np.indices(size)
    centre = (size[-1] + 1j * size[-2]) / 2
    position = (columns + 1j * rows - centre) * 1.8 * np.exp(0.5j) + centre
    return np.stack([position.real, position.imag, *depth], axis=-1, dtype=np.float32)[None]


def mosaic(y: np.ndarray) -> np.ndarray:
    """Lay four boxes' results out as one image, each in a white frame."""
    a, b, c, d = np.pad(y, [(0, 0)] * (y.ndim - 2) + [(1, 1)] * 2, constant_values=1)
    return np.block([[a, b], [c, d]])[None, ..., 1:-1, 1:-1]


def differentiate(operator: Operator, arrays: list[Any]) -> tuple[Any, list[tuple[float, list]]]:
    """Give the result y, then ``sum(y²)`` and ``sum(its gradient²)``, each with its gradients."""
    inputs = [Variable(array) for array in arrays]
    y = operator.function(*inputs)
    loss = (y * y).sum()
    first = cupyops.grad([loss], inputs, enable_double_backprop=True)
    penalty = sum((g * g).sum() for g in first)
    second = cupyops.grad([penalty], inputs)
    orders = (loss, first), (penalty, second)
    return y.array, [(value.item(), [g.array for g in grads]) for value, grads in orders]


def errors(operator: Operator, xp: ModuleType) -> list[float]:
    """Compare the first and second derivatives with central differences, in float64."""
    arrays = [xp.asarray(array, np.float64) for array in operator.inputs]
    # Real images have ties, and sampling has kinks at whole numbers. This direction crosses none.
    direction = [xp.asarray(np.sin(2 * np.pi * a.astype(np.float64))) for a in operator.inputs]
    behind, here, ahead = (
        differentiate(operator, [a + step * d for a, d in zip(arrays, direction, strict=True)])[1]
        for step in (-STEP, 0, STEP)
    )
    found = []
    for (low, _), (_, gradients), (high, _) in zip(behind, here, ahead, strict=True):
        slope = sum((g * d).sum().item() for g, d in zip(gradients, direction, strict=True))
        found.append(abs(slope / ((high - low) / (2 * STEP)) - 1))
    return found


def timed(operator: Operator, xp: ModuleType) -> tuple[np.ndarray, float]:
    """Give the float32 result, and the seconds for forward, backward and double backward."""
    arrays = [xp.asarray(array, np.float32) for array in operator.inputs]
    differentiate(operator, arrays)  # a GPU compiles its kernels on first use
    start = time.perf_counter()
    y, _ = differentiate(operator, arrays)
    seconds = time.perf_counter() - start
    return (y if xp is np else y.get()), seconds


def draw(rows: list[tuple[Sample, dict[str, np.ndarray]]], path: Path) -> None:
    """Save each sample beside its captioned results. A volume shows one slice."""
    figure = Figure(figsize=(12.8, 3.4), dpi=100, layout="constrained")
    figure.get_layout_engine().set(w_pad=0.02, h_pad=0.02, wspace=0, hspace=0)
    for row, (sample, results) in zip(figure.subplots(len(rows), 8), rows, strict=True):
        for axes, (caption, y) in zip(row, ({"input": sample.x} | results).items(), strict=True):
            pixels = y[0].transpose(1, 2, 0) if y.ndim == 4 else 1.3 * y[0, 0, y.shape[2] * 2 // 3]
            axes.imshow(pixels.clip(0, 1), cmap="gray", vmin=0, vmax=1)
            axes.set(xticks=[], yticks=[], frame_on=False)
            if sample is rows[0][0]:
                axes.set_title(caption, fontsize=9)
        row[0].set_ylabel(sample.name, fontsize=9)
        for box in sample.boxes:
            start, end = np.reshape(box[1:], (2, -1))[:, :2]
            row[0].add_patch(Rectangle(start, *(end - start), fill=False, color="#ffd400"))
    full_colour = io.BytesIO()
    figure.savefig(full_colour, format="png")
    Image.open(full_colour).convert("RGB").quantize().save(path, "png", optimize=True)


def main() -> None:
    """Print the table and save the picture."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default="demo.png", help="a PNG to write")
    path = parser.parse_args().picture
    if path.is_dir() or not path.parent.is_dir():
        parser.error(f"expected a file in a folder that exists, got {path}")

    xp = array_module()
    print(f"On the {'CPU' if xp is np else 'GPU'}: forward, backward and double backward,")
    print("with each derivative's relative error against finite differences.\n")
    print(f"{'data':12}{'operator':15}{'time':>10}{'1st':>9}{'2nd':>9}")
    rows, agree = [], True
    for sample in load_samples():
        results = {}
        for operator in operators(sample, xp):
            y, seconds = timed(operator, xp)
            first, second = errors(operator, xp)
            figures = f"{1e3 * seconds:7.1f} ms{first:9.0e}{second:9.0e}"
            print(f"{sample.name:12}{operator.name:15}{figures}")
            agree &= first < TOLERANCE and second < TOLERANCE
            results[operator.caption] = operator.picture(y)
        rows.append((sample, results))
    draw(rows, path)
    print(f"\nSaved {path}")
    if not agree:
        sys.exit(f"an error is above {TOLERANCE}")


if __name__ == "__main__":
    main()
