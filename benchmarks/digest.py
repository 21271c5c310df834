"""Small summaries of results, so that processes can compare large arrays."""

from typing import NamedTuple

import numpy as np

_BUCKETS = 4093  # a prime, so that no axis of a result lines up with the buckets
# Rounding moves a few of a network's values across the kinks of its activations and maxima, which
# changes their gradients wholly. So two right gradients of a ResNet can differ by a few percent.
_ACROSS_KINKS = 0.1
# Of a network's largest gradient. A bias that a normalisation cancels has one of pure rounding.
_NEGLIGIBLE = 1e-3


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


def disagreement(
    results: list[Digest], expected: list[Digest], tolerance: float, floor: float = 0
) -> str | None:
    """Say how some results differ from those expected, if they do.

    Each error is relative to the expected result's norm, or to `floor` if that is larger.
    """
    for index, (got, want) in enumerate(zip(results, expected, strict=True)):
        if got.shape != want.shape:
            return f"result {index} has shape {got.shape}, not {want.shape}"
        error = np.linalg.norm(got.sums - want.sums) / (max(np.linalg.norm(want.sums), floor) or 1)
        if not error <= tolerance:
            return f"result {index} has a relative error of {error:.1e}"
    return None


def network_disagreement(
    results: list[Digest],
    expected: list[Digest],
    tolerance: float,
    across_kinks: float = _ACROSS_KINKS,
) -> str | None:
    """Do the same for a network's output, and more loosely for the gradients that follow it."""
    largest = max((np.linalg.norm(want.sums) for want in expected[1:]), default=0)
    return disagreement(results[:1], expected[:1], tolerance) or disagreement(
        results, expected, across_kinks, _NEGLIGIBLE * largest
    )
