"""How far a contender's results may lie from its judge's, as relative L2 errors."""

from benchmarks.contenders import PEERS, TF32_PEERS
from benchmarks.digest import Digest, disagreement, network_disagreement
from benchmarks.workloads import Workload

_ON_CPU = 1e-4
_ON_GPU = 1e-3  # cuDNN may pick an FFT or a large Winograd tile
# float32 holds a position thousands of pixels out to 1e-4, and the data changes wholly in a pixel.
_FAR_POSITIONS = 1e-3
_OUR_FLOAT16_LAYER = 2e-3  # the documented bound
_OUR_FLOAT16_NETWORK = 5e-3  # which rounds after every layer
# float16 and TF32 have 11 bits, and a peer may also add in float16.
_ELEVEN_BITS = 2e-2
# Such rounding moves many of a network's values across kinks, and its gradients by up to a quarter.
# Unrelated gradients of the same size are at 1.4.
_TF32_ACROSS_KINKS = 0.6


def fault(
    contender: str, workload: Workload, results: list[Digest], expected: list[Digest], *, gpu: bool
) -> str | None:
    """Say how a contender's results are wrong, if they are."""
    tolerance = _tolerance(contender, workload, gpu)
    if not workload.is_network:
        return disagreement(results, expected, tolerance)
    if contender in TF32_PEERS:
        return network_disagreement(results, expected, tolerance, _TF32_ACROSS_KINKS)
    return network_disagreement(results, expected, tolerance)


def _tolerance(contender: str, workload: Workload, gpu: bool) -> float:
    is_half = workload.dtype == "float16"
    if contender in TF32_PEERS or (is_half and contender in PEERS):
        return _ELEVEN_BITS
    if is_half:
        return _OUR_FLOAT16_NETWORK if workload.is_network else _OUR_FLOAT16_LAYER
    if workload.family in ("zoom", "warp"):
        return _FAR_POSITIONS
    return _ON_GPU if gpu else _ON_CPU
