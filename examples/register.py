"""Align an MRI volume to a smoothly warped copy of itself, and save a picture of the result.

The unknowns are the displacements of a coarse grid of control points. SciPy's Newton-CG finds them
from our gradients and Hessian-vector products. The true warp is known, and so is the error.
"""

import argparse
from pathlib import Path

import numpy as np
import samples
from matplotlib.figure import Figure
from scipy.optimize import minimize

import cupyops
from cupyops import Variable

CONTROLS = (1, 3, 4, 9, 9)  # (x, y, z), in voxels, at each of 4×9×9 points
AMPLITUDES = (3, 3, 1)  # of the true warp, in voxels
SMOOTHNESS = 0.03
TISSUE = 0.15  # Darker voxels are background, where no displacement shows.

Tensor = Variable | np.ndarray


def identity(size: tuple[int, ...]) -> np.ndarray:
    """Give each voxel its own (x, y, z), as (1, D, H, W, 3)."""
    return np.stack(np.indices(size, np.float32)[::-1], axis=-1)[None]


def true_displacement(size: tuple[int, ...]) -> np.ndarray:
    """Make waves, which the control points can only approximate."""
    x, y, z = np.moveaxis(identity(size) / size[::-1], -1, 0)
    phases = np.stack([y + 0.3 * z, x + 0.25 - 0.3 * z, (x + y) / 2], axis=-1)
    return (AMPLITUDES * np.sin(2 * np.pi * phases)).astype(np.float32)


def warp(volume: np.ndarray, grid: Tensor) -> Tensor:
    """Read a volume at positions in voxels. Cubic sampling has the curvature that Newton needs."""
    return cupyops.grid_sample(volume, grid, "bicubic", "border", normalized=False)


class Registration:
    """The loss and its derivatives, as functions of SciPy's flat float64 vector of controls."""

    def __init__(self, moving: np.ndarray, fixed: np.ndarray) -> None:
        self.moving, self.fixed, self.size = moving, fixed, fixed.shape[2:]
        self.identity = identity(self.size)
        self._point = None

    def displacement(self, controls: Tensor) -> Tensor:
        """Spread the controls over every voxel, as (1, D, H, W, 3)."""
        field = cupyops.interpolate(controls, self.size, mode="cubic", align_corners=True)
        return field.transpose(0, 2, 3, 4, 1)

    def loss(self, controls: Variable) -> Variable:
        """Add the squared differences of the volumes to those of neighbouring controls."""
        residual = warp(self.moving, self.identity + self.displacement(controls)) - self.fixed
        steps = (
            controls[:, :, 1:] - controls[:, :, :-1],
            controls[:, :, :, 1:] - controls[:, :, :, :-1],
            controls[..., 1:] - controls[..., :-1],
        )
        return (residual * residual).sum() + SMOOTHNESS * sum((s * s).sum() for s in steps)

    def value_and_gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Give the loss and its gradient."""
        self._move_to(point)
        return float(self._value.array), as_vector(self._gradient)

    def hessian_times(self, point: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """Differentiate the gradient along a direction."""
        self._move_to(point)
        (product,) = cupyops.grad([self._gradient], [self._controls], [as_controls(direction)])
        return as_vector(product)

    def _move_to(self, point: np.ndarray) -> None:
        """Record the gradient's graph, which serves all of the many products at one point."""
        if not np.array_equal(point, self._point):
            self._point, self._controls = point.copy(), Variable(as_controls(point))
            self._value = self.loss(self._controls)
            (self._gradient,) = cupyops.grad(
                [self._value], [self._controls], enable_double_backprop=True
            )


def as_controls(vector: np.ndarray) -> np.ndarray:
    """Bring a vector from SciPy."""
    return vector.reshape(CONTROLS).astype(np.float32)


def as_vector(controls: Variable) -> np.ndarray:
    """Take a derivative to SciPy."""
    return controls.array.ravel().astype(np.float64)


def draw(fixed: np.ndarray, stages: dict[str, tuple[np.ndarray, np.ndarray]], path: Path) -> None:
    """Save the middle slice of each stage's volume, difference and displacement error."""
    figure = Figure(figsize=(8.4, 6), dpi=100, layout="constrained")
    panels, middle = figure.subplots(len(stages), 3), fixed.shape[2] // 2
    for row, (stage, (volume, error)) in zip(panels, stages.items(), strict=True):
        images = (
            row[0].imshow(volume[0, 0, middle], "gray", vmin=0, vmax=0.8),
            row[1].imshow((volume - fixed)[0, 0, middle], "RdBu_r", vmin=-0.3, vmax=0.3),
            row[2].imshow(error[middle], "viridis", vmin=0, vmax=np.linalg.norm(AMPLITUDES)),
        )
        row[0].set_ylabel(stage, size="large")
    titles = "volume", "difference from the target", "error, in voxels"
    for column, title, image in zip(panels.T, titles, images, strict=True):
        column[0].set_title(title)
        figure.colorbar(image, ax=column, location="bottom", shrink=0.8, pad=0.02)
    for axes in panels.flat:
        axes.set(xticks=[], yticks=[])
    figure.savefig(path, format="png")


def main() -> None:
    """Register, print the errors and save the picture."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "picture", nargs="?", type=Path, default="register.png", help="a PNG to write"
    )
    parser.add_argument("--steps", type=int, default=16, help="default: %(default)s")
    args = parser.parse_args()
    if args.picture.is_dir() or not args.picture.parent.is_dir():
        parser.error(f"expected a file in a folder that exists, got {args.picture}")
    if args.steps < 1:
        parser.error(f"expected a positive number of --steps, got {args.steps}")

    moving = samples.mri_volume()[:, :1]
    truth = true_displacement(moving.shape[2:])
    fixed = warp(moving, identity(moving.shape[2:]) + truth)
    problem, start = Registration(moving, fixed), np.zeros(np.prod(CONTROLS))
    result = minimize(
        problem.value_and_gradient,
        start,
        method="Newton-CG",
        jac=True,
        hessp=problem.hessian_times,
        options={"maxiter": args.steps},
    )
    print(f"{result.nit} Newton steps, with {result.nhev} Hessian-vector products\n")

    print("Displacement error in the head, in voxels")
    stages, background = {}, fixed[0, 0] < TISSUE
    for stage, point in ("before", start), ("after", result.x):
        found = problem.displacement(as_controls(point))
        error = np.ma.array(np.linalg.norm(found - truth, axis=-1)[0], mask=background)
        print(f"{stage:6}  mean {error.mean():.3f}  largest {error.max():.3f}")
        stages[stage] = warp(moving, problem.identity + found), error
    draw(fixed, stages, args.picture)
    print(f"\nSaved {args.picture}")


if __name__ == "__main__":
    main()
