"""Small summaries of results, so that processes can compare large arrays."""

from typing import NamedTuple

import numpy as np

_BUCKETS = 4093  # a prime, so that no axis of a result lines up with the buckets


class Digest(NamedTuple):
    """An array's shape, and signed sums that between them take in every element.

    The relative L2 distance of two digests estimates that of their arrays.
    """

    shape: tuple[int, ...]
    sums: np.ndarray


def digest(array: np.ndarray) -> Digest:
    """Summarise an array of any layout."""
    flat = array.ravel()
    rows, rest = divmod(flat.size, _BUCKETS)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], rows)
    sums = np.einsum("i,ij->j", signs, flat[rest:].reshape(rows, _BUCKETS))
    sums[:rest] += flat[:rest]
    return Digest(array.shape, sums)


def disagreement(results: list[Digest], expected: list[Digest], tolerance: float) -> str | None:
    """Say how some results differ from those expected, if they do."""
    for index, (got, want) in enumerate(zip(results, expected, strict=True)):
        if got.shape != want.shape:
            return f"result {index} has shape {got.shape}, not {want.shape}"
        error = np.linalg.norm(got.sums - want.sums) / (np.linalg.norm(want.sums) or 1)
        if not error <= tolerance:
            return f"result {index} has a relative error of {error:.1e}"
    return None
