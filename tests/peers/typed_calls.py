"""What a type checker infers for a user of cupyops.torch. `make lint` gives this file to mypy."""

from typing import assert_type

from torch import Tensor

import cupyops.torch as ops

Pair = tuple[Tensor, Tensor]


def accepted(x: Tensor, flag: bool) -> None:
    assert_type(ops.max_pool2d(x, 2), Tensor)
    assert_type(ops.max_pool1d(x, 2, return_indices=True), Pair)
    assert_type(ops.max_pool3d(x, 2, return_indices=flag), Tensor | Pair)
    assert_type(ops.adaptive_max_pool2d(x, (None, 2), True), Pair)
    assert_type(ops.interpolate(x, x.shape[2:]), Tensor)
    assert_type(ops.interpolate(x, [x, 3]), Tensor)
    assert_type(ops.roi_align(x, [x, x], (7, 7), 0.25), Tensor)
    assert_type(ops.ms_deform_attn(x, x, x, x), Tensor)
    assert_type(ops.conv2d(x, x, padding=[(0, 1), 1], activation="relu"), Tensor)
    assert_type(ops.RoIAlign(7, 1.0, 2).forward(x, [x]), Tensor)


def refused(x: Tensor) -> None:
    """Under --strict, an ignore that is not needed is itself an error."""
    ops.conv2d(x.numpy(), x)  # type: ignore
    ops.max_pool2d(x, 2.5)  # type: ignore
    ops.roi_pool(x, x, 2, scale=1)  # type: ignore
