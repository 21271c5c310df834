"""ONNX's nodes for sampling and resizing, as calls of our operators."""

import numpy as np

from tests.peers.onnx_layers import call

_REASONS = {
    "interpolate has no region of interest": [
        "tf_crop_and_resize",
        "tf_crop_and_resize_axes_2_3",
        "tf_crop_and_resize_axes_3_2",
        "tf_crop_and_resize_extrapolation_value",
    ],
    "interpolate has no policy for the aspect ratio": [
        "downsample_sizes_nearest_not_larger",
        "downsample_sizes_nearest_not_smaller",
        "upsample_sizes_nearest_not_larger",
        "upsample_sizes_nearest_not_smaller",
    ],
    "no mode of PyTorch's places or rounds its positions like this": [
        "downsample_scales_linear_half_pixel_symmetric",
        "upsample_scales_cubic_asymmetric",
        "upsample_scales_linear_half_pixel_symmetric",
        "upsample_sizes_nearest_ceil_half_pixel",
        "upsample_sizes_nearest_floor_align_corners",
        "upsample_sizes_nearest_round_prefer_ceil_asymmetric",
    ],
    "an output of one pixel samples the centre, as in PyTorch, and not the first pixel": [
        "downsample_sizes_linear_pytorch_half_pixel",
    ],
    "the corners align with those of the result, and not of a fractional size": [
        "downsample_scales_cubic_align_corners",
        "downsample_scales_linear_align_corners",
    ],
    "antialias drops the taps outside, as Pillow does, and does not repeat the edge": [
        "downsample_scales_cubic_antialias",
        "downsample_scales_linear_antialias",
        "downsample_sizes_cubic_antialias",
        "downsample_sizes_linear_antialias",
    ],
    "a = -0.5 comes only with antialias, which widens the filter when it shrinks": [
        "downsample_scales_cubic_A_n0p5_exclude_outside",
    ],
}
OUT_OF_SCOPE = {f"test_resize_{name}": why for why, names in _REASONS.items() for name in names}


def grid_sample(device, x, grid, *, mode=b"linear", padding_mode=b"zeros", align_corners=0):
    options = {
        "mode": {b"nearest": "nearest", b"linear": "bilinear", b"cubic": "bicubic"}[mode],
        "padding_mode": padding_mode.decode(),
        "align_corners": bool(align_corners),
    }
    return call(device, "grid_sample", input=x, grid=grid, **options)


def affine_grid(device, theta, size, *, align_corners):
    return call(device, "affine_grid", theta=theta, size=size, align_corners=bool(align_corners))


def resize(device, x, target, *, mode, axes=(0, 1, 2, 3), **rest):
    """The target is scales if it is floating-point, and otherwise sizes."""
    by_axis = dict(zip(axes, target.tolist(), strict=True))
    options = {"scale_factor" if target.dtype.kind == "f" else "size": (by_axis[2], by_axis[3])}
    if mode == b"nearest":
        assert not rest
        # ONNX rounds halves down and we round them up, which is the same in a mirror.
        mirror = np.s_[..., ::-1, ::-1] if "size" in options else np.s_[...]
        (y,) = call(device, "interpolate", input=x[mirror], mode="nearest-exact", **options)
        return (y[mirror],)
    if rest == {"cubic_coeff_a": -0.5, "exclude_outside": 1}:  # Pillow's filter
        options["antialias"] = True
    elif rest:
        assert rest == {"coordinate_transformation_mode": b"align_corners"}
        options["align_corners"] = True
    return call(device, "interpolate", input=x, mode=mode.decode(), **options)


def pad(device, x, pads, *optional, mode):
    """The optional inputs are a constant's value, which has no axes, and a list of axes."""
    value = next((a.item() for a in optional if a.ndim == 0), None)
    axes = next((a for a in optional if a.ndim == 1), np.arange(x.ndim))
    pairs = np.zeros((x.ndim, 2), int)
    pairs[axes] = pads.reshape(2, -1).T
    mode = {b"edge": "replicate", b"wrap": "circular"}.get(mode, mode.decode())
    return call(device, "pad", input=x, pad=pairs[::-1].ravel().tolist(), mode=mode, value=value)


OPERATORS = {"AffineGrid": affine_grid, "GridSample": grid_sample, "Pad": pad, "Resize": resize}
