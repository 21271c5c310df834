"""Batch, instance, group and layer normalisation of tensors."""

from __future__ import annotations

from torch import Tensor

import cupyops
from cupyops.core.arguments import Int, Real
from cupyops.torch.adapter import call, offered
from cupyops.torch.functions.signatures import Size


@offered
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: Real = 0.1,
    eps: Real = 1e-5,
) -> Tensor:
    """Give each channel a mean of zero and a variance of one over the batch; then scale and shift.

    The result has the input's shape, ``(N, C, *spatial)``, and the other tensors are ``(C,)``. With
    `training`, the batch's own statistics are used, and the running ones are updated in place.

    See Also
    --------
    cupyops.batch_norm : The full rules.
    torch.nn.functional.batch_norm : The function that this replaces.

    Examples
    --------
    >>> x, mean, var = torch.tensor([[1.0], [5.0]]), torch.zeros(1), torch.ones(1)
    >>> cupyops.torch.batch_norm(x, mean, var, training=True, momentum=0.5, eps=0).flatten()
    tensor([-1.,  1.])
    >>> mean, var
    (tensor([1.5000]), tensor([4.5000]))
    """
    return call(
        cupyops.batch_norm, input, running_mean, running_var, weight, bias, training, momentum, eps
    )


@offered
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: Real = 0.1,
    eps: Real = 1e-5,
) -> Tensor:
    """Give each channel of each image a mean of zero and a variance of one; then scale and shift.

    The result has the input's shape, ``(N, C, *spatial)``, and the other tensors are ``(C,)``. With
    `use_input_stats`, each image's own statistics are used, and any running ones are updated in
    place.

    See Also
    --------
    cupyops.instance_norm : The full rules.
    torch.nn.functional.instance_norm : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.instance_norm(torch.tensor([[[1.0, 5.0]]]), eps=0)
    tensor([[[-1.,  1.]]])
    """
    return call(
        cupyops.instance_norm,
        input,
        running_mean,
        running_var,
        weight,
        bias,
        use_input_stats,
        momentum,
        eps,
    )


@offered
def group_norm(
    input: Tensor,
    num_groups: Int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: Real = 1e-5,
) -> Tensor:
    """Normalise each group of consecutive channels in each image; then scale and shift.

    The result has the input's shape, ``(N, C, *spatial)``, and the other tensors are ``(C,)``.
    `num_groups` must divide C.

    See Also
    --------
    cupyops.group_norm : The full rules.
    torch.nn.functional.group_norm : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.group_norm(torch.tensor([[1.0, 5.0, 4.0, 3.0]]), 2, eps=0)
    tensor([[-1.,  1.,  1., -1.]])
    """
    return call(cupyops.group_norm, input, num_groups, weight, bias, eps)


@offered
def layer_norm(
    input: Tensor,
    normalized_shape: Size,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: Real = 1e-5,
) -> Tensor:
    """Normalise over the last axes; then scale and shift each element.

    The result has the input's shape, ``(..., *normalized_shape)``. `weight` and `bias` have the
    shape `normalized_shape`.

    See Also
    --------
    cupyops.layer_norm : The full rules.
    torch.nn.functional.layer_norm : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.layer_norm(torch.tensor([[1.0, 5.0]]), 2, torch.tensor([1.0, 10.0]), eps=0)
    tensor([[-1., 10.]])
    """
    return call(cupyops.layer_norm, input, normalized_shape, weight, bias, eps)
