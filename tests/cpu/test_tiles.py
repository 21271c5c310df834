"""Sizes below, at and above each tile, block and vector of the CPU kernels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.boxes.builders import roi
from tests.convolution.builders import conv
from tests.deformable.builders import deform_conv
from tests.operators.checks import assert_close, assert_matches_reference, gradients
from tests.operators.seeded import normal
from tests.pooling.builders import pool


def around(*sizes):
    return sorted({size + change for size in sizes for change in (-1, 0, 1)})


def convolutions():
    for n in around(4, 8, 16, 24, 48, 120, 240, 288, 576):  # vectors, panels and runs
        yield conv((2, 3, 3, n), 5, (2, 3), padding=1)
        yield conv((1, 2, n), 13, (4,), stride=2, padding=4, dilation=3)
    for n in around(2, 5, 8, 12, 128, 192):  # register tiles and filter blocks
        yield conv((1, 3, 6, 8), n, (2, 2))
    for n in around(18, 288):  # channel blocks
        yield conv((2, n, 5, 6), 3, (4, 4) if n < 100 else (1, 1), padding=1)
    for n in around(26, 64):  # images that share a tile
        yield conv((n, 4, 5, 5), 6, (3, 3), groups=2)
    for n in around(4, 8):  # slices, and taps in the padding
        yield conv((1, 4, n, 9, 17), 4, (3, 2, 3), padding=(3, 1, 1), dilation=(2, 1, 1), groups=2)
        yield conv((2, 9, n, 6, 7), 9, (3, 3, 3), stride=(2, 1, 2), padding=(3, 1, 1), groups=9)
    for n in around(4, 8, 16, 32):  # depthwise lanes
        yield conv((2, n, 6, 9), n, (3, 3), padding=1, groups=n)
    for n in around(14, 28, 128):  # depthwise pixels
        yield conv((1, 9, 50, n), 9, (5, 3), padding=1, groups=9)
        yield conv((1, 9, 5, 2 * n), 9, (3, 5), stride=2, padding=2, groups=9)
    for n in around(32, 64):  # Winograd's channel blocks and panels
        yield conv((2, n, 12, 16), 96 - n, (3, 3), padding=1)
    for n in around(64):  # its strips and blocks of tiles
        yield conv((1, 32, 16, n), 32, (3, 3), padding=((0, 2), (2, 0)))
    for n in around(2, 8, 16):  # slices that share their inputs, or cannot
        yield conv((2, 32, n, 12, 12), 32, (3, 3, 3), padding=1)
        yield conv((1, 32, 2 * n, 8, 24), 32, (4, 3, 3), stride=(2, 1, 1), padding=(5, 1, 1))
        yield conv((3, 32, 2 * n, 8, 8), 32, (1, 3, 3), stride=(2, 1, 1), padding=1)
    options = {"stride": (2, 1, 1), "dilation": (2, 1, 1), "padding": (7, 1, 1)}
    yield conv((2, 32, 11, 12, 12), 32, (3, 3, 3), **options)
    yield conv((2, 64, 3, 12, 11), 64, (3, 3, 3), padding=(3, 1, 1), groups=2)
    yield conv((1, 32, 9, 12, 12), 32, (2, 3, 3), stride=(2, 1, 1), dilation=(3, 1, 1), padding=1)
    for n in around(16, 32, 64, 128, 256):  # vectors across the filters: panels, and their blocks
        yield conv((2, 35, 5, 7), n, (3, 3), stride=2, padding=1)
        yield conv((1, n, 19, 21), 2 * n, (1, 1), stride=(1, 2))
    for n in around(4, 32, 128, 512):  # their tiles, in images, slices, rows and columns
        yield conv((n, 16, 4, 4), 32, (2, 3), padding=1, dilation=(1, 2), groups=2)
        yield conv((1, 20, n, 3, 4), 32, (3, 1, 2), stride=(2, 1, 2), padding=(3, 0, 1))
        yield conv((1, 32, 9, 2 * n), 32, (3, 3), stride=(1, 2), padding=9, dilation=(8, 3))
    for n in around(7, 14, 16, 64):  # a stencil's bands and tiles
        yield conv((2, 6, n + 1, 64), 9, (2, 3), padding=(0, 1), groups=3)
        yield conv((1, 70, 2 * n, 62), 2, (3, 3), stride=2, padding=1)
        yield conv((1, 3, 2 * n, 64), 40, (7, 7), stride=2, padding=3)
    for n in around(3, 7, 14):  # its taps, which go in pieces
        yield conv((1, 5, 30, 32), 5, (n, 2), padding=((n, 0), (0, 1)), groups=5)
        yield conv((1, 2, n, 31, 16), 2, (3, n + 1, 1), stride=(1, 2, 1), padding=(2, 1, 0))
    for n in around(256):
        yield conv((1, 2, 20, n), 4, (3, 3), padding=1, groups=2)
    for stride in (2, 3, 4):  # phases that share a patch, some with no taps or past the end
        for channels, groups in (3, 1), (32, 1), (20, 20):
            options = {"stride": stride, "padding": 1, "groups": groups}
            yield conv((2, channels, 9, 11, 13), 20, (1, 2, 5), **options)
            yield conv((2, channels, 29, 63), 20, (3, 3), dilation=(2, 3), **options)
    yield conv((2, 4, 30, 30), 4, (2, 2), stride=2, dilation=(20, 5))  # one phase, or several
    yield conv((2, 4, 50), 4, (2,), stride=2, dilation=35, padding=20)  # phases too far apart
    yield conv((3, 64, 2, 50, 60), 64, (2, 3, 3), padding=1, groups=64)  # large enough to prefetch
    yield conv((1, 300, 60, 60), 300, (1, 1))
    for n in around(8):  # from phases to scattering, for many phases and for few outputs
        yield conv((2, 4, 20, 30), 6, (9, 9), stride=(8, n), padding=(2, 3), groups=2)
        yield conv((3, 4, 3, n, 5), 6, (2, 4, 2), dilation=(2, 1, 2), groups=2)
    yield conv((70, 128, 8, 8), 3, (8, 8))  # more than one chunk of scattered windows
    yield conv((1, 1, 61, 61), 2, (40, 40), stride=4)  # a kernel too large to copy tap by tap
    yield conv((1, 2, 1100, 250), 2, (1, 2))  # more tiles than one chunk of the weight gradient


def deformable_convolutions():
    deform = deform_conv
    for n in around(8, 16, 48, 96):
        yield deform((2, 3, 1, n), 4, (1, 2), padding=((0, 0), (0, 1)))
    for n in around(16, 32, 64):
        yield deform((1, n, 4, 5), n // 2, (2, 2))
    for n in around(4096):
        yield deform((1, 2, 1, n), 2, (1, 2), stride=40)
    for groups, offset_groups in (48, 1), (16, 2), (6, 3), (6, 4):  # narrow groups are joined
        yield deform((2, 48, 7, 7), 2 * groups, (2, 2), groups=groups, offset_groups=offset_groups)
    yield deform((1, 132, 3, 4, 4), 6, (2, 1, 2), groups=3, offset_groups=2)


def poolings():
    for name in ("max_pool", "avg_pool"):
        for n in around(4, 8, 16, 512):
            for stride in (1, 2, 3, 4, 5):
                window = {"kernel_size": 3, "stride": stride, "padding": 1}
                yield pool(name + "2d", (2, 2, 5, n * stride), **window)
        for n in around(2, 4, 8, 16, 32):  # vectors of rows, and the columns in their squares
            yield pool(name + "2d", (2, n, 90), kernel_size=(1, 6), stride=(1, 5))
            yield pool(f"adaptive_{name}2d", (2, n, 7 * n + 3), output_size=(2, 7))
        for n in around(4, 64, 512):
            yield pool(name + "2d", (1, 2, n, 3), kernel_size=2, stride=1)
            yield pool(name + "3d", (1, n, 2, 3), kernel_size=2, stride=1)
        for n in around(8, 128, 1024):
            yield pool(f"adaptive_{name}2d", (3, 2, 2 * n + 1), output_size=2)
            yield pool(f"adaptive_{name}2d", (3, n, 3), output_size=1)
        for n in around(16, 32, 64):  # small planes, with vectors across them
            yield pool(name + "3d", (n, 3, 5, 6), kernel_size=3, stride=2, padding=1)
            yield pool(f"adaptive_{name}2d", (n, 5, 7), output_size=(3, 9))
        for n in around(2048):
            yield pool(f"adaptive_{name}1d", (17, n), output_size=5)
        yield pool(name + "3d", (1, 3, 2, 600), kernel_size=2, stride=1)
        yield pool(name + "3d", (1, 150, 90, 9), kernel_size=(3, 5, 2), stride=(9, 1, 7))
    for kernel in (2, 3):  # across rows, with windows that are dilated, or empty
        window = {"kernel_size": kernel, "stride": 5, "dilation": 19, "padding": 18}
        yield pool("max_pool1d", (21, 17 + 40 * (kernel - 2)), **window)


def boxes():
    for name in ("roi_pool", "roi_align"):
        for n in around(2, 8, 16, 32, 64):
            yield roi(name, (2, n, 9, 11), 9, output_size=(3, 5))
        few = roi(name, (2, 5, 40, 50), 6, output_size=2)
        corners = [[0, 1, 1, 6, 5], [0, 3, 2, 8, 9], [0, 41, 30, 55, 38], [1, 9, 9, 12, 11]]
        yield few.having(boxes=np.array(corners, np.float32))  # a crop for each box


CALLS = [*convolutions(), *deformable_convolutions(), *poolings(), *boxes()]


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_values_and_gradients(call, cpu):
    """Hold float64 to the reference and to finite differences, and float32 to float64."""
    single = call.astype("float32")
    double = single.astype("float64")
    (y,) = assert_matches_reference(double, cpu, floor=1)
    assert_close(single.run(cpu)[0], y, floor=1)

    gy = normal(*y.shape).astype("float32")
    (trained, grads), (_, single_grads) = gradients(double, cpu, gy), gradients(single, cpu, gy)
    assert_array_equal(trained, y)
    for key, value in double.inputs.items():
        assert_close(single_grads[key], grads[key], floor=1, what=key)
        step = 1e-8 * normal(*value.shape, seed=5)  # too small to meet a kink
        ahead, behind = (double.having(**{key: value + s}).run(cpu)[0] for s in (step, -step))
        error = np.vdot(grads[key], step) - np.vdot(gy, ahead - behind) / 2
        assert abs(error) <= 1e-14 * np.linalg.norm(grads[key]), key


@pytest.mark.parametrize("size", around(48, 192, 256))
@pytest.mark.parametrize("transposed", [False, True])
def test_matmul(size, transposed):
    a, b = normal(2, size, size), normal(2, size, size, seed=1)
    b = b.swapaxes(1, 2) if transposed else b
    assert_close((cupyops.Variable(a) @ b).array, a @ b)


@pytest.mark.parametrize("kept", around(128, 256))
def test_nms_looks_through_every_block(kept):
    apart = 10.0 * np.arange(kept)[:, None] + [0, 0, 5, 5]
    boxes = np.concatenate([apart, apart + 1])
    assert_array_equal(cupyops.nms(boxes, -np.arange(2.0 * kept), 0.4), np.arange(kept))


def test_nan_stays_in_its_group_where_deformable_groups_would_be_joined(cpu):
    call = deform_conv((2, 48, 7, 7), 48, (2, 2), groups=48)
    call.inputs["input"][0, 5] = np.nan
    gy = np.ones((2, 48, 6, 6))
    gy[1, 9] = np.inf
    y, grads = gradients(call, cpu, gy)
    assert np.argwhere(np.isnan(y).any(axis=(2, 3))).tolist() == [[0, 5]]
    assert np.argwhere(~np.isfinite(grads["input"]).all(axis=(2, 3))).tolist() == [[1, 9]]


def test_overflow_stays_in_its_group_where_deformable_groups_would_be_joined(cpu):
    call = deform_conv((2, 48, 7, 7), 48, (2, 2), groups=48).astype("float32")
    call.inputs["input"][0, 5] = call.inputs["mask"][0] = 1e30
    (y,) = call.run(cpu)
    assert np.argwhere(~np.isfinite(y).all(axis=(2, 3))).tolist() == [[0, 5]]


@pytest.mark.parametrize("wild", [np.nan, 1e30])
def test_one_image_changes_no_bit_of_another_where_deformable_groups_are_joined(cpu, wild):
    call = deform_conv((2, 48, 7, 7), 48, (2, 2), groups=16).astype("float32")
    y, grads = gradients(call, cpu)
    call.inputs["input"][0, 5, 3, 3] = wild
    changed, changed_grads = gradients(call, cpu)
    assert_array_equal(changed[1], y[1])
    for key in ("input", "offset", "mask"):
        assert_array_equal(changed_grads[key][1], grads[key][1])


def test_transpose_costs_no_more_than_its_windows():
    """Both would take minutes as one correlation per phase."""
    y = cupyops.conv_transpose3d(np.ones((1, 2, 2, 2)), np.ones((1, 1, 64, 64, 64)), stride=64)
    assert (y == 1).all()
    y = cupyops.conv_transpose1d(np.ones((1, 2)), np.ones((1, 1, 10**6)))
    assert_array_equal(y, [[1, *[2] * (10**6 - 1), 1]])


def test_long_sums_over_bins_and_boxes(cpu):
    volume, box = np.full((1, 1, 128, 128, 128), 0.1, "float32"), np.array([[0] * 4 + [128] * 3])
    assert_close(cupyops.roi_align(volume, box, 1, aligned=True).ravel(), [0.1])
    for name in ("roi_pool", "roi_align", "ps_roi_pool"):
        call = roi(name, (1, 1, 1, 1), 1, output_size=1).astype("float32")
        many = call.having(boxes=np.tile([0, 0, 0, 1, 1], (20000, 1)))
        assert_close(gradients(many, cpu, 0.1)[1]["input"].ravel(), [2000])
    call = pool("adaptive_max_pool2d", (1, 1), output_size=300).astype("float32")
    assert_close(gradients(call, cpu, 0.1)[1]["input"].ravel(), [9000])
