"""The networks that are timed. Those that torchvision has go by its names, and have its layers."""

from collections.abc import Callable, Sequence
from functools import partial

from benchmarks.workloads.network import Network, Value

Block = Callable[[Network, Value, int, int], Value]

# Each stage's expansion, kernel, stride, width and number of blocks.
_MOBILENET_V2 = (
    (1, 3, 1, 16, 1),
    (6, 3, 2, 24, 2),
    (6, 3, 2, 32, 3),
    (6, 3, 2, 64, 4),
    (6, 3, 1, 96, 3),
    (6, 3, 2, 160, 3),
    (6, 3, 1, 320, 1),
)
_EFFICIENTNET_B0 = (
    (1, 3, 1, 16, 1),
    (6, 3, 2, 24, 2),
    (6, 5, 2, 40, 2),
    (6, 3, 2, 80, 3),
    (6, 5, 1, 112, 3),
    (6, 5, 2, 192, 4),
    (6, 3, 1, 320, 1),
)


def _resnet(net: Network, block: Block, depths: Sequence[int], width: int = 64) -> Value:
    x = net.max_pool(net.conv(net.input, width, 7, 2, activation="relu"), 3, 2, 1)
    return net.classify(_stages(net, x, block, depths), 1000)


def _r3d_18(net: Network) -> Value:
    x = net.conv(net.input, 64, (3, 7, 7), (1, 2, 2), activation="relu")
    return net.classify(_stages(net, x, _basic_block, (2, 2, 2, 2)), 400)


def _r2plus1d_18(net: Network) -> Value:
    x = net.conv(net.input, 45, (1, 7, 7), (1, 2, 2), activation="relu")
    x = net.conv(x, 64, (3, 1, 1), activation="relu")
    return net.classify(_stages(net, x, _factored_block, (2, 2, 2, 2)), 400)


def _stages(net: Network, x: Value, block: Block, depths: Sequence[int]) -> Value:
    width = x.shape[1]
    for stage, depth in enumerate(depths):
        for index in range(depth):
            x = block(net, x, width * 2**stage, 2 if stage and not index else 1)
    return x


def _basic_block(net: Network, x: Value, width: int, stride: int) -> Value:
    y = net.conv(x, width, 3, stride, activation="relu")
    return net.conv(y, width, 3, activation="relu", residual=_shortcut(net, x, width, stride))


def _bottleneck(net: Network, x: Value, width: int, stride: int, groups: int = 1) -> Value:
    inner, outer = (2 * width if groups > 1 else width), 4 * width
    y = net.conv(x, inner, 1, activation="relu")
    y = net.conv(y, inner, 3, stride, groups=groups, activation="relu")
    return net.conv(y, outer, 1, activation="relu", residual=_shortcut(net, x, outer, stride))


def _factored_block(net: Network, x: Value, width: int, stride: int) -> Value:
    inner = 27 * x.shape[1] * width // (9 * x.shape[1] + 3 * width)  # as many weights as 3×3×3
    y = net.conv(x, inner, (1, 3, 3), (1, stride, stride), activation="relu")
    y = net.conv(y, width, (3, 1, 1), (stride, 1, 1), activation="relu")
    y = net.conv(y, inner, (1, 3, 3), activation="relu")
    shortcut = _shortcut(net, x, width, stride)
    return net.conv(y, width, (3, 1, 1), activation="relu", residual=shortcut)


def _shortcut(net: Network, x: Value, width: int, stride: int) -> Value:
    return x if (x.shape[1], stride) == (width, 1) else net.conv(x, width, 1, stride)


def _inverted_residuals(
    net: Network, stages: Sequence[Sequence[int]], activation: str, *, excited: bool
) -> Value:
    x = net.conv(net.input, 32, 3, 2, activation=activation)
    for expansion, kernel, first_stride, width, depth in stages:
        for stride in (first_stride, *[1] * (depth - 1)):
            inner = expansion * x.shape[1]
            y = net.conv(x, inner, 1, activation=activation) if expansion > 1 else x
            y = net.conv(y, inner, kernel, stride, groups=inner, activation=activation)
            if excited:
                y = _squeeze_and_excite(net, y, x.shape[1] // 4)
            residual = x if (x.shape[1], stride) == (width, 1) else None
            x = net.conv(y, width, 1, residual=residual, gain=3 if excited else 1)
    return net.classify(net.conv(x, 1280, 1, activation=activation), 1000)


def _squeeze_and_excite(net: Network, x: Value, width: int) -> Value:
    y = net.conv(net.global_average(x), width, 1, activation="silu", normalized=False)
    return net.multiply(x, net.conv(y, x.shape[1], 1, activation="sigmoid", normalized=False))


def _unet(net: Network, widths: Sequence[int] = (16, 32, 64, 128), classes: int = 3) -> Value:
    def level(x: Value, width: int) -> Value:
        x = net.conv(x, width, 3, activation="leaky_relu")
        return net.conv(x, width, 3, activation="leaky_relu")

    x, skips = net.input, []
    for width in widths[:-1]:
        skips.append(level(x, width))
        x = net.max_pool(skips[-1], 2, 2)
    x = level(x, widths[-1])
    for skip in reversed(skips):
        x = level(net.concatenate(net.upsample(x, skip), skip), skip.shape[1])
    return net.conv(x, classes, 1, normalized=False)


def _critic(net: Network, widths: Sequence[int] = (32, 64, 128)) -> Value:
    x = net.input
    for width in widths:
        x = net.conv(x, width, 3, activation="leaky_relu")
        x = net.conv(x, width, 4, 2, activation="leaky_relu")
    return net.conv(net.global_average(x), 1, 1, normalized=False)


ARCHITECTURES: dict[str, Callable[..., Value]] = {
    "resnet18": partial(_resnet, block=_basic_block, depths=(2, 2, 2, 2)),
    "resnet50": partial(_resnet, block=_bottleneck, depths=(3, 4, 6, 3)),
    "resnext50_32x4d": partial(_resnet, block=partial(_bottleneck, groups=32), depths=(3, 4, 6, 3)),
    "mobilenet_v2": partial(
        _inverted_residuals, stages=_MOBILENET_V2, activation="relu6", excited=False
    ),
    "efficientnet_b0": partial(
        _inverted_residuals, stages=_EFFICIENTNET_B0, activation="silu", excited=True
    ),
    "r3d_18": _r3d_18,
    "r2plus1d_18": _r2plus1d_18,
    "unet": _unet,
    "critic": _critic,
}
