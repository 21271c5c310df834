"""Train a small Wasserstein critic to tell patches of a photograph from noisy copies.

The penalty on the critic's gradient needs a second derivative of every operator in it.
"""

import argparse

import numpy as np
import samples
from numpy.lib.stride_tricks import sliding_window_view

import cupyops
from cupyops import Variable

PATCH = 16
BATCH = 16
WIDTH = 8
ACTIVATION = ("leaky_relu", 0.2)
NOISE = 0.3
PENALTY_WEIGHT = 10
LEARNING_RATE = 0.01

Weights = dict[str, Variable]
Batch = tuple[np.ndarray, np.ndarray, np.ndarray]


def initial_weights(rng: np.random.Generator) -> Weights:
    """Draw each weight with a variance that keeps its layer's output near its input's size."""
    shapes = {
        "stem": (WIDTH, 3, 3, 3),
        "offset": (2 * 3 * 3, WIDTH, 1, 1),
        "deformable": (WIDTH, WIDTH, 3, 3),
        "depthwise": (WIDTH, 1, 3, 3),
        "score": (1, WIDTH * 4 * 4),
    }
    return {
        name: Variable(rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32))
        for name, shape in shapes.items()
    }


def critic(x: Variable | np.ndarray, w: Weights) -> Variable:
    """Score (BATCH, 3, PATCH, PATCH) patches: the higher, the more real."""
    h = cupyops.conv2d(x, w["stem"], padding=1, activation=ACTIVATION)
    offset = cupyops.conv2d(h, w["offset"])
    h = cupyops.deform_conv2d(h, offset, w["deformable"], padding=1)
    h, indices = cupyops.max_pool2d(h, 2, return_indices=True)
    h = cupyops.conv2d(h, w["depthwise"], padding=1, groups=WIDTH, activation=ACTIVATION)
    h = cupyops.max_unpool2d(h, indices, 2)
    whole_patches = np.float32([[i, 0, 0, PATCH - 1, PATCH - 1] for i in range(BATCH)])
    h = cupyops.roi_pool(h, whole_patches, 4)
    return cupyops.linear(h.reshape(BATCH, -1), w["score"])


def draw_batch(image: np.ndarray, rng: np.random.Generator) -> Batch:
    """Give real patches, noisy copies, and a point between each pair."""
    patches = sliding_window_view(image, (3, PATCH, PATCH))[0]
    real = patches[tuple(rng.integers(patches.shape[:2], size=(BATCH, 2)).T)]
    noise = NOISE * rng.standard_normal(real.shape, np.float32)
    return real, real + noise, real + rng.random((BATCH, 1, 1, 1), np.float32) * noise


def losses(batch: Batch, w: Weights) -> tuple[Variable, Variable]:
    """Give the whole loss, and the penalty within it, which holds the gradient's length at one."""
    real, fake, between = batch
    x = Variable(between)
    (gx,) = cupyops.grad([critic(x, w)], [x], enable_double_backprop=True)
    penalty = ((cupyops.sqrt((gx * gx).sum(axis=(1, 2, 3)) + 1e-12) - 1) ** 2).mean()
    return (critic(fake, w) - critic(real, w)).mean() + PENALTY_WEIGHT * penalty, penalty


def main() -> None:
    """Train by RMSProp, printing the loss on a batch that is never trained on."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100, help="default: %(default)s")
    steps = parser.parse_args().steps

    rng = np.random.default_rng(0)
    image = samples.photograph()[0] - 0.5
    w = initial_weights(rng)
    held_out = draw_batch(image, rng)
    mean_squares = dict.fromkeys(w, 1.0)

    def report(step: int) -> None:
        loss, penalty = losses(held_out, w)
        print(f"step {step:4}  loss {loss.array:7.3f}  penalty {penalty.array:.3f}")

    report(0)
    for step in range(1, steps + 1):
        loss, _ = losses(draw_batch(image, rng), w)
        rate = LEARNING_RATE * (1 - (step - 1) / steps)  # a constant rate would never settle
        for name, gradient in zip(w, cupyops.grad([loss], list(w.values())), strict=True):
            mean_squares[name] = 0.9 * mean_squares[name] + 0.1 * gradient.array**2
            w[name].array -= rate * gradient.array / (np.sqrt(mean_squares[name]) + 1e-8)
        if step % 10 == 0 or step == steps:
            report(step)


if __name__ == "__main__":
    main()
