"""Measure what the safeguards of Winograd's method rest on, and how often they step in.

`python -m benchmarks.winograd` prints each tap's worst error, for the constants in
cupyops/cpu/convolution/winograd/limits.pxd, and the share of the pretrained ResNets' tiles that
fall back to direct arithmetic on photographs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import cupyops
from cupyops.cpu.convolution import methods, winograd

PHOTOGRAPHS = ("astronaut", "camera", "chelsea", "coffee", "hubble_deep_field", "page", "rocket")


class Fallback(NamedTuple):
    """One call's tiles, and the share of them in which some output was computed directly."""

    tiles: int
    share: float


@contextmanager
def recording_fallbacks() -> Iterator[list[Fallback]]:
    """List the calls of Winograd's method that are made inside a ``with`` block."""
    calls, make_plan = [], winograd.Plan

    class Recorder:
        def __init__(self, *arguments: object, **options: object) -> None:
            self.plan = make_plan(*arguments, **options)
            self.pack, self.layouts, self.form = self.plan.pack, self.plan.layouts, self.plan.form

        def run(self, *arguments: Any) -> None:
            tiles = arguments[-1][:, 0, ..., ::4, ::4].size
            calls.append(Fallback(tiles, self.plan.run(*arguments)))

    def forget_plans() -> None:
        methods.forward_plan.cache_clear()
        methods.transpose_plan.cache_clear()

    forget_plans()
    try:
        with patch.object(winograd, "Plan", Recorder):
            yield calls
    finally:
        forget_plans()


def hardest_layer(tap: int | None, spread: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Give float32 inputs and weights whose rounding errors add up, since all channels are alike.

    Nearly all of each filter's weight is in one tap, if one is named. The inputs are near ±1, but
    for windows that are `spread` times smaller, at each place in a tile.
    """
    rng = np.random.default_rng(seed)
    pixels = rng.choice([-1, 1], (42, 42)) * rng.uniform(0.9, 1, (42, 42))
    faint = np.arange(42) % 7 < 3
    pixels[np.ix_(faint, faint)] /= spread
    taps = rng.uniform(1, 2, (32, 9)) * (1 if tap is None else np.eye(9)[tap] + 1e-3)
    x, weight = np.tile(pixels, (1, 64, 1, 1)), np.tile(taps.reshape(32, 1, 3, 3), (1, 64, 1, 1))
    return x.astype(np.float32), weight.astype(np.float32)


def worst_error(tap: int) -> float:
    """Give the largest error in 400,000 outputs, as a share of the filter's summed magnitudes."""
    worst = 0.0
    for seed in range(8):
        x, weight = hardest_layer(tap, 1, seed)
        error = cupyops.conv2d(x, weight) - cupyops.conv2d(x.astype(float), weight.astype(float))
        worst = max(worst, (abs(error).max(axis=(0, 2, 3)) / weight.sum(axis=(1, 2, 3))).max())
    return worst


def fallbacks_in(network: str) -> list[Fallback]:
    """Run a pretrained ResNet on scikit-image's photographs, as one batch."""
    import skimage.data
    from PIL import Image

    from examples import resnet

    photos = [Image.fromarray(getattr(skimage.data, name)()) for name in PHOTOGRAPHS]
    pixels = np.stack([np.asarray(photo.convert("RGB").resize((224, 224))) for photo in photos])
    images = ((pixels - pixels.mean()) / pixels.std()).astype(np.float32).transpose(0, 3, 1, 2)
    with recording_fallbacks() as calls:
        resnet.from_state(resnet.pretrained_state(network))(images)
    return calls


def main() -> None:
    """Print both measurements."""
    for kind, taps in {"corner": (0, 2, 6, 8), "edge": (1, 3, 5, 7), "centre": (4,)}.items():
        print(f"Worst error of a tap, {kind}: {1e6 * max(map(worst_error, taps)):.0f} millionths")
    for network in ("resnet18", "resnet50"):
        calls = fallbacks_in(network)
        mended, tiles = sum(c.tiles * c.share for c in calls), sum(c.tiles for c in calls)
        print(f"Tiles of {network} that fall back: {mended:.0f} of {tiles}, {mended / tiles:.3%}")


if __name__ == "__main__":
    main()
