"""Pretrained ResNet-18 and ResNet-50, for inference, on cupyops and NumPy alone."""

from typing import NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import cupyops

State = dict[str, np.ndarray]

BATCH_NORM_EPSILON = 1e-5


class Conv(NamedTuple):
    """A convolution with its batch normalisation folded in."""

    weight: np.ndarray
    bias: np.ndarray
    stride: int

    @property
    def padding(self) -> int:
        """Half the kernel."""
        return self.weight.shape[-1] // 2

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Convolve a batch of images."""
        return cupyops.conv2d(x, self.weight, self.bias, self.stride, self.padding)


class Block(NamedTuple):
    """A residual block. Its shortcut is the identity unless the shape changes."""

    convs: list[Conv]
    shortcut: Conv | None

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Add the convolutions' result to the shortcut's."""
        y = x
        for conv in self.convs[:-1]:
            y = _relu_in_place(conv(y))
        y = self.convs[-1](y)
        y += self.shortcut(x) if self.shortcut else x
        return _relu_in_place(y)


class ResNet(NamedTuple):
    """The whole network."""

    stem: Conv
    blocks: list[Block]
    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Turn normalised float32 images, (N, 3, H, W), into (N, 1000) logits."""
        # ReLU commutes with the maximum, and after pooling it has a quarter of the work.
        x = _relu_in_place(cupyops.max_pool2d(self.stem(images), 3, stride=2, padding=1))
        for block in self.blocks:
            x = block(x)
        return cupyops.linear(cupyops.adaptive_avg_pool2d(x, 1)[..., 0, 0], self.weight, self.bias)


def pretrained_state(name: str) -> State:
    """Fetch timm's ImageNet weights for "resnet18" or "resnet50"; Hugging Face caches them."""
    return load_file(hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors"))


def from_state(state: State) -> ResNet:
    """Build the network from weights under timm's and torchvision's names."""
    blocks = []
    for stage in range(1, 5):
        index = 0
        while f"layer{stage}.{index}.conv1.weight" in state:
            stride = 2 if stage > 1 and index == 0 else 1
            blocks.append(_block(state, f"layer{stage}.{index}", stride))
            index += 1
    return ResNet(_fold(state, "conv1", "bn1", 2), blocks, state["fc.weight"], state["fc.bias"])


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
    scale = state[f"{norm}.weight"] / np.sqrt(state[f"{norm}.running_var"] + BATCH_NORM_EPSILON)
    weight = state[f"{conv}.weight"] * scale[:, None, None, None]
    return Conv(weight, state[f"{norm}.bias"] - state[f"{norm}.running_mean"] * scale, stride)


def _relu_in_place(x: np.ndarray) -> np.ndarray:
    return x.clip(0, np.inf, out=x)  # NumPy vectorises this better than maximum(x, 0)
