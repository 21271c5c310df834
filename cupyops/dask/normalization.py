"""Normalisation of Dask arrays, by running statistics or by those of the whole volume."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from cupyops.autograd import call, call_all
from cupyops.core.arguments import Int, Real, flag
from cupyops.core.arrays import Array, namespace
from cupyops.core.normalization import Normalization
from cupyops.dask.graph import map_chunks, whole
from cupyops.dask.halo import Segment, edges_of
from cupyops.dask.operands import Operand, check_input, constant, samples
from cupyops.dask.statistics import summarized
from cupyops.functions.normalization import checks, normalize, running
from cupyops.functions.normalization.cells import CellMoments, CombineCells, Terms


def batch_norm(
    input: da.Array,
    running_mean: Operand | None,
    running_var: Operand | None,
    weight: Operand | None = None,
    bias: Operand | None = None,
    training: bool = False,
    momentum: Real = 0.1,
    eps: Real = 1e-5,
) -> da.Array:
    """Apply `cupyops.batch_norm` lazily, keeping the chunks. `training` must be False.

    Examples
    --------
    >>> import dask.array as da
    >>> x = da.from_array(np.array([[[1.0, 5.0]]]), chunks=1)
    >>> cupyops.dask.batch_norm(x, np.array([3.0]), np.array([4.0]), eps=0).compute()
    array([[[-1.,  1.]]])
    """
    if flag("batch_norm", "training", training):
        raise ValueError(
            "batch_norm: expected training to be False, since cupyops.dask is for inference and "
            "cannot update running statistics, got True"
        )
    operands = running_mean, running_var, weight, bias
    return _by_channel("batch_norm", input, *operands, "training", training, momentum, eps)


def instance_norm(
    input: da.Array,
    running_mean: Operand | None = None,
    running_var: Operand | None = None,
    weight: Operand | None = None,
    bias: Operand | None = None,
    use_input_stats: bool = True,
    momentum: Real = 0.1,
    eps: Real = 1e-5,
) -> da.Array:
    """Apply `cupyops.instance_norm` lazily, keeping the chunks.

    The statistics are those of a whole image, all of which Dask must hold until they are known.
    Running statistics can be used, but not updated.

    Examples
    --------
    >>> import dask.array as da
    >>> x = da.from_array(np.array([[[1.0, 5.0], [4.0, 3.0]]]), chunks=1)
    >>> cupyops.dask.instance_norm(x, eps=0).compute()
    array([[[-1.,  1.],
            [ 1., -1.]]])
    """
    operands = running_mean, running_var, weight, bias
    return _by_channel(
        "instance_norm", input, *operands, "use_input_stats", use_input_stats, momentum, eps
    )


def group_norm(
    input: da.Array,
    num_groups: Int,
    weight: Operand | None = None,
    bias: Operand | None = None,
    eps: Real = 1e-5,
) -> da.Array:
    """Apply `cupyops.group_norm` lazily, keeping the chunks.

    The statistics are those of a whole image, all of which Dask must hold until they are known.

    Examples
    --------
    >>> import dask.array as da
    >>> x = da.from_array(np.array([[1.0, 5.0, 4.0, 3.0]]), chunks=3)
    >>> cupyops.dask.group_norm(x, 2, eps=0).compute()
    array([[-1.,  1.,  1., -1.]])
    """
    arrays = _checked("group_norm", input, weight=weight, bias=bias)
    how = checks.by_group("group_norm", input.shape, num_groups, eps)
    return _normalized("group_norm", how, arrays)


def _by_channel(
    function: str,
    input: da.Array,
    mean: Any,
    var: Any,
    weight: Any,
    bias: Any,
    switch: str,
    measures: object,
    momentum: object,
    eps: object,
) -> da.Array:
    arrays = _checked(function, input, running_mean=mean, running_var=var, weight=weight, bias=bias)
    tracked = bool(running.running_pair(function, arrays))
    running.checked_momentum(function, momentum)
    how = checks.by_channel(function, input.shape, switch, tracked, measures, eps)
    if tracked and not how.frozen:
        raise ValueError(
            f"{function}: expected no running_mean and running_var while {switch} is True, since "
            f"cupyops.dask cannot update them; leave them out, or pass {switch}=False to use them"
        )
    return _normalized(function, how, arrays)


def _checked(function: str, input: da.Array, **operands: Any) -> dict[str, Any]:
    """Give the input and those of the operands that are not None, by name."""
    sample = check_input(function, input)
    checks.checked_operands(function, input=sample, **samples(function, **operands))
    return {"input": input} | {name: constant(x) for name, x in operands.items() if x is not None}


def _normalized(function: str, how: Normalization, arrays: dict[str, Any]) -> da.Array:
    checks.check_shapes(function, arrays, how)
    input, names = arrays["input"], (*(running.NAMES if how.frozen else ()), "weight", "bias")
    vectors = {name: whole(function, name, arrays.get(name)) for name in names}
    if how.frozen:
        return map_chunks(function, partial(_by_running_statistics, how.eps), input, **vectors)
    axes = list(range(2, input.ndim))
    if any(edge % max(how.cells[2], 1) for edge in edges_of(input.chunks[1])):
        axes.append(1)  # A group lies in several chunks.
    moments = summarized(function, partial(_moments, how), _merge, input, axes)
    return map_chunks(function, partial(_by_moments, how), input, moments=moments, **vectors)


def _by_running_statistics(
    eps: float, segments: Sequence[Segment], x: Array, *vectors: Array | None
) -> Array:
    if not x.size:
        return x
    mean, var, weight, bias = (None if v is None else v[_channels(segments)] for v in vectors)
    return normalize.batch_norm(x, mean, var, weight, bias, eps=eps)


def _moments(how: Normalization, segments: Sequence[Segment], x: Array) -> Array | None:
    """Give the count, mean and variance of each channel, with zeros for other chunks' ones."""
    if not x.size:
        return None
    local, channels = _local(how, x), _channels(segments)
    mean, variance, *_ = call_all(CellMoments(local), x, x)
    moments = namespace(x).zeros((3, len(x), how.sizes[1]), np.float64)
    for row, values in enumerate([local.cell_size, mean[..., 0], variance[..., 0]]):
        moments[row, :, channels] = values
    return moments


def _merge(a: Array, b: Array) -> Array:
    """Pool two sets of moments by the distance between their means, so that nothing cancels."""
    xp, count, distance = namespace(a), a[0] + b[0], b[1] - a[1]
    of_a, of_b = (part[0] / xp.maximum(count, 1) for part in (a, b))
    variance = of_a * a[2] + of_b * b[2] + (of_a * distance) * (of_b * distance)
    return xp.stack([count, a[1] + of_b * distance, variance])


@np.errstate(all="ignore")
def _by_moments(
    how: Normalization,
    segments: Sequence[Segment],
    x: Array,
    moments: Array,
    weight: Array | None,
    bias: Array | None,
) -> Array:
    if not x.size:
        return x
    xp, channels, cells = namespace(x), _channels(segments), (len(x), *how.cells[1:])
    means, variances = moments[1].reshape(cells), moments[2].reshape(cells)
    # Averaging the differences from one channel leaves a constant group's mean exact.
    mean = means[..., :1] + (means - means[..., :1]).mean(2, keepdims=True)
    variance = (variances + (means - mean) ** 2).mean(2, keepdims=True)

    def of_own_cells(values: Array) -> Array:
        return xp.broadcast_to(values, cells).reshape(len(x), -1, 1)[:, channels].astype(np.float64)

    slope = 1 / xp.sqrt(variance + how.eps)
    slope = slope if weight is None else slope * weight.reshape(cells[1:])
    offset = None if bias is None else of_own_cells(bias.reshape(cells[1:]))
    terms = Terms(x, of_own_cells(slope), of_own_cells(mean), offset)
    return call(CombineCells(_local(how, x)), *terms)


def _local(how: Normalization, x: Array) -> Normalization:
    """Describe a chunk, with each of its channels on its own."""
    images, channels, *spatial = x.shape
    sizes = images, channels, math.prod(spatial)
    return how._replace(sizes=sizes, groups=channels, parameters=(channels,))


def _channels(segments: Sequence[Segment]) -> slice:
    return slice(segments[1].start, segments[1].start + segments[1].size)
