"""Calls that reach the kernels and limits of sampling on the GPU."""

from tests.sampling.builders import affine_grid, grid_sample, ms_deform_attn


def other_kernels():
    for rank in (2, 3):
        shape, output = (2, 3, *(3,) * rank), (2,) * rank
        yield ms_deform_attn(2, [shape[2:]], 2, 8, queries=3, points=3).labelled("vectors")
        for mode in ("nearest", "bicubic"):
            yield grid_sample(shape, output, mode=mode).labelled(f"{mode}-{rank}d")
    yield ms_deform_attn(1, [(2, 2)] * 9, 1, 2, queries=3, points=1).labelled("levels")
    yield affine_grid(3, (2, 3)).labelled("more blocks than a small grid")


def other_dtypes():
    call = grid_sample((2, 3, 4, 5), (3, 3), mode="nearest")
    for dtype in ("bool", "uint8", "int16", "int32", "int64"):
        yield call.having(input=(100 * abs(call.inputs["input"])).astype(dtype))


def crowded():
    yield grid_sample((1, 2, 3, 3), (12, 12), padding_mode="border")
    yield ms_deform_attn(1, [(2, 3), (1, 2)], 2, 2, queries=30, points=3)


def many_planes(batch, channels):
    return {
        "grid_sample": grid_sample((batch, channels, 2, 2), (1, 1), padding_mode="circular"),
        "attention": ms_deform_attn(batch, [(2, 2)], channels, 1, queries=1, points=2),
    }


def channels_last():
    return {
        "warp": grid_sample((2, 3, 4, 5), (3, 7)),
        "warp, vectors": grid_sample((2, 12, 3, 4, 2), (2, 3, 3), padding_mode="border"),
        "warp, cubic": grid_sample((2, 5, 4, 6), (3, 3), mode="bicubic"),
        "warp, nearest": grid_sample((2, 5, 4, 6), (3, 3), mode="nearest"),
    }
