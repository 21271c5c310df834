"""The self-check's cases of normalisation."""

from collections.abc import Iterator

import numpy as np

from cupyops.core.arrays import Array
from cupyops.functions.known_answers import Case, data


def _standard(x: Array, axes: tuple[int, ...]) -> Array:
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def cases() -> Iterator[Case]:
    """Give one case or more for each operator."""
    # The check's upstream gradient is `data` too, and one that is the input itself would cancel.
    x, w, b = data(2, 6, 37)[..., ::-1], data(6), data(7)[1:]
    affine = {"input": x, "weight": w, "bias": b}
    y = _standard(x, (0, 2)) * w[:, None] + b[:, None]
    yield Case("batch_norm", y, running_mean=None, running_var=None, training=True, **affine)
    y = (x - w[:, None]) / np.sqrt(b[:, None] + 2 + 1e-5) * w[:, None] + b[:, None]
    yield Case("batch_norm", y, running_mean=w, running_var=b + 2, **affine)
    yield Case("instance_norm", _standard(x, (2,)), input=x)
    y = _standard(x.reshape(2, 2, -1), (2,)).reshape(x.shape) * w[:, None] + b[:, None]
    yield Case("group_norm", y, num_groups=2, **affine)
    y = _standard(x, (2,)) * data(37)
    yield Case("layer_norm", y, input=x, normalized_shape=37, weight=data(37))
