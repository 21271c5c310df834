"""Random calls of the normalisations."""

from hypothesis import strategies as st

from tests.normalization import builders
from tests.operators.strategies import seeds, shapes, spread


@st.composite
def normalizations(draw, stem, work):
    """Groups have eight values or more, since the gradient of very few is ill-conditioned."""
    groups, cells, rank = draw(spread(6)), draw(spread(7)), draw(st.sampled_from([2, 1, 3]))
    shape = draw(shapes(rank, groups * cells, work // 16, smallest=(1, 1, 8)))
    options = {"weight": draw(st.booleans()), "bias": draw(st.booleans()), "seed": draw(seeds)}
    options["eps"] = draw(st.sampled_from([1e-5, 0.1]))
    if stem == "group_norm":
        return builders.group_norm(shape, groups, **options)
    if stem == "layer_norm":
        return builders.layer_norm(shape, draw(st.integers(1, len(shape))), **options)
    measures = draw(st.sampled_from([True, True, False]))
    if stem == "batch_norm":
        return builders.batch_norm(shape, measures, **options)
    return builders.instance_norm(shape, running=not measures, use_input_stats=measures, **options)


STRATEGIES = dict.fromkeys(
    ["batch_norm", "instance_norm", "group_norm", "layer_norm"], normalizations
)
