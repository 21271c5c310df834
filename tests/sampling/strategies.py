"""Random calls of sampling."""

import math

from hypothesis import strategies as st

from tests.operators.strategies import WIDEST, each_axis, seeds, shapes, spread
from tests.sampling import builders

TAPS = {"nearest": 1, "bilinear": 2, "bicubic": 4}
ranks = st.sampled_from([2, 3])
# Few channels and many have loops of their own.
channel_counts = st.one_of(spread(4), spread(WIDEST))


@st.composite
def grid_samples(draw, stem, work):
    rank, mode = draw(ranks), draw(st.sampled_from(["bilinear", "bicubic", "nearest"]))
    channels = draw(channel_counts)
    shape = draw(shapes(rank, channels, work // 16))
    samples = work // (8 * TAPS[mode] ** rank)
    output = draw(shapes(rank, shape[0] * channels, samples))[2:]
    options = {
        "mode": mode,
        "padding_mode": draw(st.sampled_from(builders.PADDING_MODES)),
        "align_corners": draw(st.booleans()),
        "normalized": not draw(st.booleans()),
    }
    return builders.grid_sample(shape, output, draw(seeds), draw(st.booleans()), **options)


@st.composite
def attentions(draw, stem, work):
    rank = draw(ranks)
    level = each_axis(rank, spread(12 if rank == 2 else 5))
    sizes = [draw(level) for _ in range(draw(spread(4)))]
    batch, heads, points = draw(spread(3)), draw(spread(5)), draw(spread(5))
    channels = draw(st.one_of(st.sampled_from([32, 16, 8, 64]), channel_counts))
    per_query = math.prod([batch, heads, points, channels, len(sizes), 2**rank])
    queries = max(min(draw(spread(WIDEST)), work // (4 * per_query)), 1)
    return builders.ms_deform_attn(batch, sizes, heads, channels, queries, points, draw(seeds))


@st.composite
def affine_grids(draw, stem, work):
    batch, _, *size = draw(shapes(draw(ranks), 1, work // 16))
    return builders.affine_grid(batch, size, draw(seeds), align_corners=draw(st.booleans()))


STRATEGIES = {
    "grid_sample": grid_samples,
    "ms_deform_attn": attentions,
    "affine_grid": affine_grids,
}
