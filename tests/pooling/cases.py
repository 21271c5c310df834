"""What the tests of all operators need to know of pooling."""

from tests.operators.calls import stems_in
from tests.operators.example_sizes import BINS, KERNEL, SIZES, dilated_window, window
from tests.pooling import builders

SELECTING = ("max_pool", "max_unpool", "adaptive_max_pool")
ANY_LEADING_AXES = stems_in("pooling")

TYPED_CALLS = [
    f"{stem}{rank}d({arguments})"
    for rank in (1, 2, 3)
    for stem, arguments in {
        "max_pool": "{}, 2",
        "avg_pool": "{}, 2",
        "adaptive_max_pool": "{}, [None]",
        "adaptive_avg_pool": "{}, [None]",
        "max_unpool": "{}, {}, (2,)",
    }.items()
]
EXACT_TYPES = {
    "max_pool2d(a, 2, return_indices=True)": "tuple[Array, Indices]",
    "max_pool1d(v, 2, 2, 0, 1, False, True)": "tuple[Variable, Indices]",
    "max_pool3d(v, 2, return_indices=flag)": "Variable | tuple[Variable, Indices]",
    "adaptive_max_pool2d(v, 2, True)": "tuple[Variable, Indices]",
}


def catalogue(batch):
    for rank in (1, 2, 3):
        shape, kernel, bins = (batch, 4, *SIZES[-rank:]), KERNEL[-rank:], BINS[-rank:]
        uneven, indices = {"kernel_size": kernel, "ceil_mode": True}, {"return_indices": True}
        yield builders.pool(f"max_pool{rank}d", shape, **indices, **uneven, **dilated_window(rank))
        yield builders.unpool(rank, (batch, 4, *bins), kernel_size=kernel, stride=2)
        yield builders.pool(f"avg_pool{rank}d", shape, **uneven, **window(rank))
        yield builders.pool(f"adaptive_max_pool{rank}d", shape, output_size=bins, **indices)
        yield builders.pool(f"adaptive_avg_pool{rank}d", shape, output_size=bins)

        common = {"kernel_size": 3, "stride": 2, "padding": 1}
        if rank > 1:
            yield builders.pool(f"max_pool{rank}d", shape, **common).labelled("common")
        if rank == 2:
            inside = builders.pool("avg_pool2d", shape, count_include_pad=False, **common)
            yield inside.labelled("inside")
            yield builders.pool("adaptive_avg_pool2d", shape, output_size=1).labelled("global")
