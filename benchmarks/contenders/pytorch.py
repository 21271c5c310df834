"""PyTorch and torchvision in both memory formats, and cupyops on PyTorch's tensors."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torchvision

from benchmarks.contenders import Step
from benchmarks.contenders.graphs import capture_pytorch
from benchmarks.contenders.modes import function_for, make_network_step, make_step
from benchmarks.workloads import Workload
from benchmarks.workloads.network import Layer
from benchmarks.workloads.operands import operands

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_JOINTS = {
    "flatten": lambda x: x.flatten(1),
    "concatenate": lambda *parts: torch.cat(parts, 1),
    "multiply": torch.mul,
}
_IN_PLACE = {None: lambda y: y, "sigmoid": torch.sigmoid_} | {
    name: partial(getattr(torch.nn.functional, name), inplace=True)
    for name in ("relu", "relu6", "leaky_relu", "silu")
}


class PyTorch:
    """Eager mode on C-ordered tensors. On a GPU cuDNN picks its best algorithm, without TF32."""

    convolves_in_tf32 = False

    def __init__(self, gpu: bool, threads: int) -> None:
        if gpu and not torch.cuda.is_available():
            raise ImportError("this build of PyTorch cannot use the GPU")
        torch.set_num_threads(threads)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = self.convolves_in_tf32
        torch.backends.cuda.matmul.allow_tf32 = False
        self.device = "cuda" if gpu else "cpu"
        self.versions = {"PyTorch": str(torch.__version__), "torchvision": torchvision.__version__}

    def prepare(self, workload: Workload, mode: str) -> Step | None:
        """Give the call to time. torchvision has no volumes and no second derivatives."""
        if workload.is_network:
            step = make_network_step(self, workload, mode)
            step = torch.inference_mode()(step) if mode == "forward" else step
            return capture_pytorch(step) if workload.graph else step
        if workload.is_attention:
            return make_step(self, _attention, workload, mode)
        if workload.is_detection and (len(workload.size) == 3 or mode == "penalty"):
            return None
        op = function_for(
            torchvision.ops if workload.is_detection else torch.nn.functional, workload
        )
        if (workload.boxes or workload.op == "grid_sample") and workload.dtype == "float16":
            op = _as_under_autocast(op)
        if "axis" in workload.params:
            op = partial(_with_dim, op)
        step = make_step(self, op, workload, mode)
        return _after_swapping(step, workload) if workload.layout == "swapped" else step

    def put(self, array: np.ndarray, name: str) -> torch.Tensor:
        """Copy an array into memory of PyTorch's own alignment. Only a view with gaps is shared."""
        array = _native(array)
        if array.strides[-1:] == (2 * array.itemsize,) and self.device == "cpu":
            return torch.from_numpy(array)
        return torch.tensor(array, device=self.device)

    def constant(self, weight: torch.Tensor) -> torch.Tensor:
        """Leave a weight as it is: eager mode packs none."""
        return weight

    def bind(self, layer: Layer, parameters: dict[str, Any]) -> Callable[..., Any]:
        """Give a layer's function. It adds and activates in place, as torchvision's models do."""
        function = _JOINTS.get(layer.op) or getattr(torch.nn.functional, layer.op)
        call = partial(function, **parameters, **layer.options)
        activate = _IN_PLACE[layer.activation]
        if layer.residual:
            return lambda x, residual: activate(call(x).add_(residual))
        return lambda *inputs: activate(call(*inputs))

    def track(self, array: torch.Tensor) -> torch.Tensor:
        """Make a leaf that needs a gradient."""
        return array.detach().requires_grad_()

    def grad(self, y: Any, inputs: list[Any], gy: Any, *, graph: bool) -> Sequence[Any]:
        """Differentiate `y`."""
        return torch.autograd.grad(y, inputs, gy, create_graph=graph)

    def to_numpy(self, result: torch.Tensor) -> np.ndarray:
        """Bring one result to the host."""
        return result.numpy(force=True)


class ChannelsLast(PyTorch):
    """The same, with every tensor already converted to channels-last."""

    def prepare(self, workload: Workload, mode: str) -> Step | None:
        """Give the call to time. torchvision's operators would only convert back."""
        if (
            workload.is_detection
            or not workload.has_format
            or len(workload.input) not in _CHANNELS_LAST
        ):
            return None
        return super().prepare(workload, mode)

    def put(self, array: np.ndarray, name: str) -> torch.Tensor:
        """Copy an array, moving its channels last."""
        if name == "grid":
            return super().put(array, name)
        memory_format = _CHANNELS_LAST.get(array.ndim, torch.contiguous_format)
        # `contiguous` would leave a single channel's strides ambiguous, and the network C-ordered.
        return super().put(array, name).clone(memory_format=memory_format)


class Tf32(PyTorch):
    """PyTorch's default settings on a GPU: TF32 in cuDNN's convolutions, but not in products."""

    convolves_in_tf32 = True


class Tf32ChannelsLast(ChannelsLast):
    """The same, channels-last."""

    convolves_in_tf32 = True


class Adapter(PyTorch):
    """`cupyops.torch`, whose time beside that of cupyops itself shows the adapter's cost."""

    def __init__(self, gpu: bool, threads: int) -> None:
        import cupyops.torch

        super().__init__(gpu, threads)
        cupyops.set_num_threads(threads)
        self.ops = cupyops.torch

    def prepare(self, workload: Workload, mode: str) -> Step:
        """Give the call to time."""
        return make_step(self, getattr(self.ops, workload.op), workload, mode)


def _native(array: np.ndarray) -> np.ndarray:
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _after_swapping(step: Step, workload: Workload) -> Step:
    """Make a step pay for converting its input, as a user of PyTorch would."""
    swapped = next(iter(operands(workload).values()))

    def converting_step() -> Sequence[Any]:
        _native(swapped)
        return step()

    return converting_step


def _with_dim(op: Callable[..., torch.Tensor], input: torch.Tensor, axis: int) -> torch.Tensor:
    return op(input, dim=axis)


def _as_under_autocast(op: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """Widen the map and narrow the result. In float16, the positions would be float16 too."""
    return lambda input, **arguments: op(input.float(), **arguments).half()


def _attention(
    value: torch.Tensor,
    spatial_shapes: Sequence[Sequence[int]],
    sampling_locations: torch.Tensor,
    attention_weights: torch.Tensor,
) -> torch.Tensor:
    """Compute deformable attention as those do who lack its extension: a `grid_sample` a level.

    Unlike Deformable DETR's fallback, it sums each level as it comes rather than stack them, and
    has the queries innermost, since sums over a short last axis are slow.
    """
    batch, _, heads, channels = value.shape
    _, queries, _, _, points, rank = sampling_locations.shape
    items = batch * heads
    images = value.to(sampling_locations.dtype).split(list(map(math.prod, spatial_shapes)), 1)
    grids = (2 * sampling_locations - 1).permute(3, 0, 2, 4, 1, 5).contiguous()
    weights = attention_weights.permute(3, 0, 2, 4, 1).contiguous()
    total = None
    for size, image, grid, weight in zip(spatial_shapes, images, grids, weights, strict=True):
        samples = torch.nn.functional.grid_sample(
            image.permute(0, 2, 3, 1).reshape(items, channels, *size),
            grid.view(items, *[1] * (rank - 2), points, queries, rank),
            align_corners=False,
        ).view(items, channels, points, queries)
        level = (samples * weight.view(items, 1, points, queries)).sum(2)
        total = level if total is None else total + level
    return total.view(batch, heads * channels, queries).transpose(1, 2).contiguous().to(value.dtype)
