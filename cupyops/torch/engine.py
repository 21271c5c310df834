"""What PyTorch's autograd engine does for its own operators, and not for those in Python."""

from typing import Any

import torch


def is_running(node: Any) -> bool:
    """Tell whether it is the engine that has called a node."""
    return torch._C._current_autograd_node() is node


def will_reach(node: Any) -> bool:
    """Tell whether the running backward pass needs a node's gradient.

    ``needs_input_grad`` is true of a weight even where ``grad`` asks only for the input's.
    """
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # It will not say for a leaf that `grad` asks for.
        return True


def in_graph(gradient: Any, operand: torch.Tensor) -> Any:
    """Under ``create_graph``, let even a constant gradient be differentiated again."""
    if gradient is None or gradient.requires_grad or not torch.is_grad_enabled():
        return gradient
    # A transform sees to this itself, and its tensors hide whether they require a gradient.
    if torch._C._are_functorch_transforms_active() or not torch._C._has_storage(gradient):
        return gradient
    return Constant.apply(gradient, operand)


class Constant(torch.autograd.Function):
    """A value that counts as a function of an operand, with a derivative of zero."""

    @staticmethod
    def forward(ctx: Any, value: torch.Tensor, operand: torch.Tensor) -> torch.Tensor:
        """Share the value's memory."""
        return value.detach()

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[None, None]:
        """Pass nothing on."""
        return None, None

    @staticmethod
    def jvp(ctx: Any, of_value: torch.Tensor, of_operand: torch.Tensor) -> torch.Tensor:
        """Keep the value's tangent."""
        return of_value
