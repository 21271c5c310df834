"""Resizing and padding of tensors."""

from __future__ import annotations

from typing import Any

import numpy as np
from torch import Tensor

import cupyops
from cupyops.core.arguments import Real
from cupyops.torch.adapter import call, offered
from cupyops.torch.functions.signatures import Scale, Size


@offered
def interpolate(
    input: Tensor,
    size: Size | None = None,
    scale_factor: Scale | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize signals, images or volumes.

    ``(N, C, *spatial)`` gives ``(N, C, *size)``. Give either `size` or `scale_factor`. `mode` is
    one of PyTorch's, or "cubic" or "lanczos" in any rank.

    See Also
    --------
    cupyops.interpolate : The full rules.
    torch.nn.functional.interpolate : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.interpolate(torch.tensor([[[0.0, 4.0]]]), 4, mode="linear")
    tensor([[[0., 1., 3., 4.]]])
    """
    return call(
        cupyops.interpolate,
        input,
        size,
        scale_factor,
        mode,
        align_corners,
        recompute_scale_factor,
        antialias,
    )


@offered
def pad(
    input: Tensor,
    pad: Size,
    mode: str = "constant",
    value: Real | complex | np.bool_ | np.complexfloating[Any, Any] | Tensor | None = None,
) -> Tensor:
    """Extend or crop the last axes.

    `pad` holds ``(before, after)`` for the last axis, then for the one before it, and so on. An
    axis of size ``n`` becomes ``before + n + after``. `mode` is "constant", "reflect", "symmetric",
    "replicate" or "circular".

    See Also
    --------
    cupyops.pad : The full rules.
    torch.nn.functional.pad : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.pad(torch.tensor([1, 2, 3]), (2, 1), mode="reflect")
    tensor([3, 2, 1, 2, 3, 2])
    """
    return call(cupyops.pad, input, pad, mode, value)
