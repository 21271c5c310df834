"""What the tests of all operators need to know of convolution and `linear`."""

from tests.convolution import builders
from tests.operators.calls import Call
from tests.operators.example_sizes import BINS, KERNEL, SIZES, STRIDE, dilated_window
from tests.operators.seeded import normal

ANY_LEADING_AXES = ("linear",)
NO_STRATEGY = NOT_IN_TORCH = NOT_ON_OPERATORS_PAGE = ("linear",)

TYPED_CALLS = [
    *(
        f"{stem}{rank}d({{}}, {{}}, {{}})"
        for stem in ("conv", "conv_transpose")
        for rank in (1, 2, 3)
    ),
    "conv2d(weight={}, input={}, padding=((1, 2), (0, 1)), stride=np.int64(2))",
    "linear({}, {}, {})",
    "conv2d({}, cupyops.PackedWeight(np.ones(2)), activation=('leaky_relu', 0.2), residual={})",
]
EXACT_TYPES = {"conv2d(untyped, untyped)": "Any"}  # as CuPy's arrays are


def catalogue(batch):
    for rank in (1, 2, 3):
        shape, kernel, bins = (batch, 4, *SIZES[-rank:]), KERNEL[-rank:], BINS[-rank:]
        options = {"groups": 2, **dilated_window(rank)}
        extra = tuple(step - 1 for step in STRIDE[-rank:])
        yield builders.conv(shape, 6, kernel, **options)
        yield builders.conv_transpose((batch, 4, *bins), 6, kernel, output_padding=extra, **options)
        if rank > 1:
            yield builders.conv(shape, 4, (3,) * rank, groups=4, padding=1).labelled("depthwise")
            yield builders.conv((batch, 17, *bins), 18, (3,) * rank, False, padding=1).labelled(
                "dense"
            )
    yield builders.with_epilogue(builders.conv((batch, 3, 5), 4, (2,)), "leaky_relu").labelled(
        "epilogue"
    )
    yield Call("linear", {"input": normal(batch, 3, 5), "weight": normal(4, 5), "bias": normal(4)})


def huge_calls(huge):
    for value in huge[:2]:  # one output each, so that the result is small
        yield builders.conv_transpose((1, 2, 1, 1), 2, (2, 2), stride=value)
        yield builders.conv_transpose((1, 2, 3, 3), 2, (2, 2), stride=value, padding=value)
