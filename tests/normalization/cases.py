"""What the tests of all operators need to know of normalisation."""

from tests.normalization import builders

TYPED_CALLS = [
    "batch_norm({}, {}, {}, {}, {})",
    "batch_norm({}, None, None, training=True)",
    "instance_norm({}, {}, {}, {}, {})",
    "group_norm({}, 2, {}, {})",
    "layer_norm({}, (2, 3), {}, {})",
]
ANY_LEADING_AXES = ["batch_norm", "instance_norm", "group_norm", "layer_norm"]


def catalogue(batch):
    """None of these updates running statistics, which has tests of its own."""
    yield from builders.each_kind((batch, 6, 3, 7), groups=2)
    yield builders.layer_norm((batch, 3, 5), axes=2, weight=False, bias=False).labelled("plain")
