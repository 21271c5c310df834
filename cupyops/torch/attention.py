"""A stand-in for the deformable attention of Hugging Face's transformers, which is not imported."""

from __future__ import annotations

import inspect
from collections.abc import Sequence

import torch

from cupyops.core.arrays import type_name
from cupyops.torch.functions.sampling import ms_deform_attn


class MultiScaleDeformableAttention(torch.nn.Module):
    """`cupyops.ms_deform_attn`, called as transformers calls its module of this name.

    That module only samples and sums: the projections belong to its parent. So this one has no
    parameters either, and a model's state dict is the same with both.

    Examples
    --------
    To use it throughout a model::

        model = transformers.DeformableDetrForObjectDetection(config)
        MultiScaleDeformableAttention.replace_in(model)
    """

    def forward(
        self,
        value: torch.Tensor,
        value_spatial_shapes: torch.Tensor | None,
        value_spatial_shapes_list: Sequence[Sequence[int]],
        level_start_index: torch.Tensor | None,
        sampling_locations: torch.Tensor,
        attention_weights: torch.Tensor,
        im2col_step: int,
    ) -> torch.Tensor:
        """Give each query a weighted sum of samples from every level.

        Parameters
        ----------
        value : Tensor, shape (N, S, heads, channels)
        value_spatial_shapes, level_start_index, im2col_step
            Ignored, as in transformers. Reading a tensor would wait for its GPU, and stop a trace.
        value_spatial_shapes_list : sequence of (H, W)
            The size of each level.
        sampling_locations : Tensor, shape (N, Q, heads, levels, points, 2)
        attention_weights : Tensor, shape (N, Q, heads, levels, points)

        Returns
        -------
        Tensor, shape (N, Q, heads * channels)
            It has the dtype of `value`, under autocast too.
        """
        return ms_deform_attn(
            value, value_spatial_shapes_list, sampling_locations, attention_weights
        )

    @classmethod
    def replace_in(cls, model: torch.nn.Module) -> int:
        """Put this module in the place of each of transformers' in a model.

        Parameters
        ----------
        model : torch.nn.Module
            A Deformable DETR, RT-DETR or Grounding DINO, for example. It is changed in place.

        Returns
        -------
        int
            How many of these modules the model now has.

        Raises
        ------
        ValueError
            If it has none, as in a model that calls a function instead.
        """
        function = "MultiScaleDeformableAttention.replace_in"
        if not isinstance(model, torch.nn.Module):
            raise TypeError(
                f"{function}: expected model to be a torch.nn.Module, got {type_name(model)}"
            )
        places = [
            (parent, name, child)
            for parent in model.modules()
            for name, child in parent.named_children()
            if _is_interchangeable(child)
        ]
        if not places:
            raise ValueError(
                f"{function}: expected model to contain transformers' "
                f"MultiScaleDeformableAttention, got a {type(model).__name__} with none"
            )
        for parent, name, child in places:
            setattr(parent, name, cls().train(child.training))
        return len(places)


def _is_interchangeable(module: torch.nn.Module) -> bool:
    # Each model of transformers has its own copy of the class, so there is no one type to look for.
    # The name is not enough: mmcv gives it to a whole layer, with weights and other arguments.
    theirs, ours = type(module), MultiScaleDeformableAttention
    return theirs.__name__ == ours.__name__ and _arguments(theirs) == _arguments(ours)


def _arguments(kind: type[torch.nn.Module]) -> list[str]:
    return list(inspect.signature(kind.forward).parameters)
