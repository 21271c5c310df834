"""Train a small 3-D U-Net to segment a noisy MRI volume, and save a picture of its result.

The labels are not anatomy, and nobody drew them: a rule sorts each voxel of the smoothed, clean
scan into one of three bands of brightness. The network sees only noisy copies. It trains on the
left half of each slice and is scored on the right, beside the same bands taken from the noisy copy.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import samples
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from tqdm import trange

import cupyops
from cupyops import Variable

CLASSES = {"background": "#000000", "darker tissue": "#0072b2", "brighter tissue": "#e69f00"}
THRESHOLDS = (0.15, 0.43)
TYPICAL_BRIGHTNESS = 0.4
NOISE = 0.15
WIDTHS = (8, 16, 32)
PATCH = (12, 16, 16)
BATCH = 8
LEARNING_RATE = 0.02

Tensor = Variable | np.ndarray


class Conv(NamedTuple):
    """A 3×3×3 convolution, batch normalisation and a leaky ReLU."""

    weight: Variable
    scale: Variable
    shift: Variable
    mean: np.ndarray
    variance: np.ndarray

    def __call__(self, x: Tensor, training: bool) -> Variable:
        """Apply them. Training also updates the running mean and variance."""
        x = cupyops.conv3d(x, self.weight, padding=1)
        x = cupyops.batch_norm(x, self.mean, self.variance, self.scale, self.shift, training)
        return cupyops.leaky_relu(x)


class UNet:
    """Levels of two convolutions, on the way down and up again."""

    def __init__(self, channels: int, rng: np.random.Generator) -> None:
        self.rng, self.parameters = rng, []
        self.down = [self._level(*pair) for pair in zip((channels, *WIDTHS), WIDTHS, strict=False)]
        self.up = [
            (self._weight((below, width, 2, 2, 2), below), self._level(2 * width, width))
            for below, width in zip(WIDTHS[:0:-1], WIDTHS[-2::-1], strict=True)
        ]
        self.head = self._weight((len(CLASSES), WIDTHS[0], 1, 1, 1), WIDTHS[0])
        self.head_bias = self._parameter(np.zeros(len(CLASSES)))

    def __call__(self, x: Tensor, *, training: bool) -> Variable:
        """Turn (N, C, D, H, W), with sides that divide by 4, into each class's logits."""
        with cupyops.using_config("memory_format", "channels_last"):
            x, skips = x - TYPICAL_BRIGHTNESS, []
            for first, second in self.down:
                x = cupyops.max_pool3d(x, 2) if skips else x
                x = second(first(x, training), training)
                skips.append(x)
            x = skips.pop()
            for weight, (first, second) in self.up:
                x = cupyops.conv_transpose3d(x, weight, stride=2)
                x = cupyops.concatenate([x, skips.pop()], axis=1)
                x = second(first(x, training), training)
            return cupyops.conv3d(x, self.head, self.head_bias)

    def _level(self, channels: int, width: int) -> list[Conv]:
        return [
            Conv(
                self._weight((width, inputs, 3, 3, 3), 27 * inputs),
                scale=self._parameter(np.ones(width)),
                shift=self._parameter(np.zeros(width)),
                mean=np.zeros(width, np.float32),
                variance=np.ones(width, np.float32),
            )
            for inputs in (channels, width)
        ]

    def _weight(self, shape: tuple[int, ...], fan_in: int) -> Variable:
        return self._parameter(self.rng.normal(0, fan_in**-0.5, shape))

    def _parameter(self, array: np.ndarray) -> Variable:
        self.parameters.append(Variable(array.astype(np.float32)))
        return self.parameters[-1]


class Adam:
    """Kingma and Ba's optimiser."""

    def __init__(self, parameters: list[Variable]) -> None:
        self.parameters, self.steps = parameters, 0
        self.moments = [np.zeros((2, *parameter.shape), np.float32) for parameter in parameters]

    def minimize(self, loss: Variable, rate: float) -> None:
        """Take one step."""
        self.steps += 1
        rate *= (1 - 0.99**self.steps) ** 0.5 / (1 - 0.9**self.steps)
        gradients = cupyops.grad([loss], self.parameters)
        for parameter, gradient, (mean, square) in zip(
            self.parameters, gradients, self.moments, strict=True
        ):
            mean += 0.1 * (gradient.array - mean)
            square += 0.01 * (gradient.array**2 - square)
            parameter.array -= rate * mean / (np.sqrt(square) + 1e-8)


def bands(volume: np.ndarray) -> np.ndarray:
    """Sort the voxels of (1, C, D, H, W) into classes by their mean brightness."""
    return np.digitize(volume[0].mean(axis=0), THRESHOLDS)


def noisy(volume: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add Gaussian noise."""
    return volume + NOISE * rng.standard_normal(volume.shape, np.float32)


def train(volume: np.ndarray, labels: np.ndarray, steps: int, rng: np.random.Generator) -> UNet:
    """Fit a network to noisy patches of a volume, by their cross-entropy."""
    network = UNet(volume.shape[1], rng)
    optimizer = Adam(network.parameters)
    one_hot = np.stack([labels == index for index in range(len(CLASSES))], dtype=np.float32)
    one_hot /= one_hot.mean(axis=(1, 2, 3), keepdims=True) ** 0.5  # rare classes count for more
    progress = trange(steps, desc="training", unit="step")
    for step in progress:
        corners = rng.integers(np.subtract(labels.shape, PATCH), size=(BATCH, 3), endpoint=True)
        patches = [(..., *map(slice, corner, corner + PATCH)) for corner in corners]
        x = noisy(np.concatenate([volume[patch] for patch in patches]), rng)
        target = np.stack([one_hot[patch] for patch in patches])
        if step % 2:  # mirror them, or it learns only edges that face left
            x, target = x[..., ::-1], target[..., ::-1]
        logits = network(x, training=True)
        loss = -(cupyops.log_softmax(logits, axis=1) * target).sum(axis=1).mean()
        optimizer.minimize(loss, LEARNING_RATE * (1 - step / steps))
        progress.set_postfix_str(f"loss {loss.array:.3f}", refresh=False)
    return network


def dice(found: np.ndarray, wanted: np.ndarray) -> float:
    """Give the overlap of two masks, from 0 to 1."""
    return 2 * (found & wanted).sum() / (found.sum() + wanted.sum())


def draw(volume: np.ndarray, maps: dict[str, np.ndarray], path: Path) -> None:
    """Save the middle slice of a volume, beside that of each captioned map of classes."""
    figure = Figure(figsize=(9.6, 2.7), dpi=100, layout="constrained")
    first, *others = panels = figure.subplots(1, 1 + len(maps))
    depth, _, width = volume.shape[2:]
    first.imshow(volume[0, 0, depth // 2], cmap="gray", vmin=0, vmax=0.8)
    colours = ListedColormap(list(CLASSES.values()))
    for axes, classes in zip(others, maps.values(), strict=True):
        axes.imshow(classes[depth // 2], colours, vmin=0, vmax=len(CLASSES) - 1)
    for axes, caption in zip(panels, ["noisy input", *maps], strict=True):
        axes.axvline(width / 2 - 0.5, color="white", linestyle=":")
        axes.set(title=caption, xticks=[width / 4, 3 * width / 4], yticks=[])
        axes.set_xticklabels(["trained on", "held out"])
        axes.tick_params(length=0)
    figure.savefig(path, format="png")


def main() -> None:
    """Train, print the scores and save the picture."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "picture", nargs="?", type=Path, default="segment.png", help="a PNG to write"
    )
    parser.add_argument("--steps", type=int, default=200, help="default: %(default)s")
    args = parser.parse_args()
    if args.picture.is_dir() or not args.picture.parent.is_dir():
        parser.error(f"expected a file in a folder that exists, got {args.picture}")
    if args.steps < 1:
        parser.error(f"expected a positive number of --steps, got {args.steps}")

    rng = np.random.default_rng(0)
    volume = samples.mri_volume()
    labels = bands(cupyops.avg_pool3d(volume, 3, stride=1, padding=1, count_include_pad=False))
    middle = volume.shape[-1] // 2
    network = train(volume[..., :middle], labels[..., :middle], args.steps, rng)

    x = noisy(volume, rng)
    with cupyops.no_backprop_mode():
        logits = network(x, training=False)
    found = {"thresholds": bands(x), "U-Net": logits.array[0].argmax(axis=0)}
    print(f"{'Dice, held-out half':20}", *(f"{method:>10}" for method in found))
    for index, name in enumerate(CLASSES):
        wanted = labels[..., middle:] == index
        scores = (dice(classes[..., middle:] == index, wanted) for classes in found.values())
        print(f"{name:20}", *(f"{score:10.3f}" for score in scores))
    draw(x, {"labels, by a rule": labels} | found, args.picture)
    print(f"\nSaved {args.picture}")


if __name__ == "__main__":
    main()
