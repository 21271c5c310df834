"""Calls that reach the limits of normalisation on the GPU."""

from tests.normalization.builders import batch_norm


def many_planes(batch, channels):
    return {"batch_norm": batch_norm((batch, channels, 2), training=False)}
