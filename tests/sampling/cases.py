"""What the tests of all operators need to know of sampling."""

from tests.operators.example_sizes import SIZES
from tests.sampling import builders, magnitudes

TYPED_CALLS = [
    "grid_sample({}, {})",
    "grid_sample({}, {}, 'nearest', 'border', True, normalized=False)",
    "affine_grid({}, (1, 3, 4, 5))",
    "affine_grid({}, np.ones(5, np.int64), True)",
    "ms_deform_attn({}, [(2, 3), (1, 2)], {}, {})",
    "ms_deform_attn({}, np.ones((1, 2), np.int64), {}, {})",
]
TERM_SIZES = {
    "grid_sample": magnitudes.grid_sample,
    "ms_deform_attn": magnitudes.ms_deform_attn,
    "affine_grid": magnitudes.affine_grid,
}


def catalogue(batch):
    """Each mode, edge and rank comes once or more. The family's own tests take their product."""

    def sample(rank, label, **options):
        shape, output = (batch, 3, *SIZES[-rank:]), (2, 3, 4)[-rank:]
        return builders.grid_sample(shape, output, **options).labelled(label)

    yield sample(2, "")
    yield sample(3, "3d", padding_mode="border", align_corners=True)
    yield sample(2, "bicubic", mode="bicubic", padding_mode="reflection")
    yield sample(2, "nearest", mode="nearest", padding_mode="circular", normalized=False)
    yield builders.ms_deform_attn(batch, [(4, 5), (2, 3)], 2, 3, queries=5, points=2)
    yield builders.ms_deform_attn(batch, [(2, 3, 4), (1, 2, 2)], 2, 3, 4, 3).labelled("3d")
    yield builders.affine_grid(batch, SIZES[-2:])
    yield builders.affine_grid(batch, SIZES, align_corners=True).labelled("3d")
