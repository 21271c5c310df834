"""Random calls of pooling and unpooling."""

from hypothesis import strategies as st

from cupyops.functions.operators import OPERATORS
from tests.operators.calls import parameters_of
from tests.operators.strategies import WIDEST, each_axis, ranks, seeds, shapes, spread, windows
from tests.pooling import builders


@st.composite
def sliding_pools(draw, stem, work):
    rank = draw(ranks(stem))
    parameters = parameters_of(OPERATORS[f"{stem}{rank}d"].function)
    ceil_mode = "ceil_mode" in parameters and draw(st.booleans())
    kernel, options, smallest = draw(windows(rank, dilated="dilation" in parameters))
    smallest = (1,) * rank if ceil_mode else smallest
    shape = draw(shapes(rank, draw(spread(WIDEST)), work // 50, smallest))
    if "return_indices" in parameters:
        options["return_indices"] = draw(st.booleans())
    if "divisor_override" in parameters:
        options["count_include_pad"] = draw(st.booleans())
        options["divisor_override"] = draw(st.sampled_from([None, None, 3]))
    if "ceil_mode" in parameters:
        options["ceil_mode"] = ceil_mode
    options["kernel_size"] = kernel
    return builders.pool(f"{stem}{rank}d", shape, draw(seeds), **options)


@st.composite
def adaptive_pools(draw, stem, work):
    rank = draw(ranks(stem))
    shape = draw(shapes(rank, draw(spread(WIDEST)), work // 50))
    options = {"output_size": tuple(draw(spread(size + 2)) for size in shape[2:])}
    if "return_indices" in parameters_of(OPERATORS[f"{stem}{rank}d"].function):
        options["return_indices"] = draw(st.booleans())
    return builders.pool(f"{stem}{rank}d", shape, draw(seeds), **options)


@st.composite
def unpools(draw, stem, work):
    rank = draw(ranks(stem))
    shape = draw(shapes(rank, draw(spread(9)), work // 500))
    kernel, stride = (draw(each_axis(rank, spread(3))) for _ in range(2))
    return builders.unpool(rank, shape, draw(seeds), kernel_size=kernel, stride=stride)


STRATEGIES = {
    "max_pool": sliding_pools,
    "max_unpool": unpools,
    "avg_pool": sliding_pools,
    "adaptive_max_pool": adaptive_pools,
    "adaptive_avg_pool": adaptive_pools,
}
