"""Pretrained ResNet-18 and ResNet-50, for inference, on NumPy or CuPy arrays."""

from typing import NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import cupyops

State = dict[str, np.ndarray]

BATCH_NORM_EPSILON = 1e-5


class Conv(NamedTuple):
    """A convolution with its batch normalisation folded in."""

    weight: cupyops.PackedWeight
    bias: np.ndarray
    stride: int

    def __call__(
        self, x: np.ndarray, activation: str | None = None, residual: np.ndarray | None = None
    ) -> np.ndarray:
        """Convolve a batch of images, add the residual and activate, all in one pass."""
        padding = self.weight.shape[-1] // 2
        return cupyops.conv2d(
            x,
            self.weight,
            self.bias,
            self.stride,
            padding,
            activation=activation,
            residual=residual,
        )


class Block(NamedTuple):
    """A residual block. Its shortcut is the identity unless the shape changes."""

    convs: list[Conv]
    shortcut: Conv | None

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Add the convolutions' result to the shortcut's."""
        y = x
        for conv in self.convs[:-1]:
            y = conv(y, "relu")
        return self.convs[-1](y, "relu", residual=self.shortcut(x) if self.shortcut else x)


class ResNet(NamedTuple):
    """The whole network."""

    stem: Conv
    blocks: list[Block]
    weight: cupyops.PackedWeight
    bias: np.ndarray

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Turn normalised float32 images, (N, 3, H, W), into (N, 1000) logits."""
        with cupyops.using_config("memory_format", "channels_last"):
            x = cupyops.max_pool2d(self.stem(images, "relu"), 3, stride=2, padding=1)
            for block in self.blocks:
                x = block(x)
            features = cupyops.adaptive_avg_pool2d(x, 1)[..., 0, 0]
        return cupyops.linear(features, self.weight, self.bias)


def pretrained_state(name: str) -> State:
    """Fetch timm's ImageNet weights for "resnet18" or "resnet50"; Hugging Face caches them."""
    return load_file(hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors"))


def from_state(state: State) -> ResNet:
    """Build the network from weights under timm's and torchvision's names, on their device."""
    blocks = []
    for stage in range(1, 5):
        index = 0
        while f"layer{stage}.{index}.conv1.weight" in state:
            stride = 2 if stage > 1 and index == 0 else 1
            blocks.append(_block(state, f"layer{stage}.{index}", stride))
            index += 1
    stem = _fold(state, "conv1", "bn1", 2)
    return ResNet(stem, blocks, cupyops.PackedWeight(state["fc.weight"]), state["fc.bias"])


def _block(state: State, name: str, stride: int) -> Block:
    bottleneck = f"{name}.conv3.weight" in state
    strides = (1, stride, 1) if bottleneck else (stride, 1)
    convs = [
        _fold(state, f"{name}.conv{i}", f"{name}.bn{i}", step) for i, step in enumerate(strides, 1)
    ]
    if f"{name}.downsample.0.weight" not in state:
        return Block(convs, None)
    return Block(convs, _fold(state, f"{name}.downsample.0", f"{name}.downsample.1", stride))


def _fold(state: State, conv: str, norm: str, stride: int) -> Conv:
    deviation = cupyops.sqrt(state[f"{norm}.running_var"] + BATCH_NORM_EPSILON)
    scale = state[f"{norm}.weight"] / deviation
    weight = cupyops.PackedWeight(state[f"{conv}.weight"] * scale[:, None, None, None])
    return Conv(weight, state[f"{norm}.bias"] - state[f"{norm}.running_mean"] * scale, stride)
