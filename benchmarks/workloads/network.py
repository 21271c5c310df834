"""A network as a list of layers, which every contender runs in its own way."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]
Size = int | Shape

NORM_GROUPS = 8
# The weights' variance times the fan-in, which makes up for what the activation takes away.
_GAINS = {None: 1, "relu": 2, "relu6": 2, "leaky_relu": 2, "silu": 2.4, "sigmoid": 1}
_BRANCH_GAIN = 0.1  # or a sum of many branches would grow, and rounding errors with it
_BIAS_DEVIATION = 0.1


class Value(NamedTuple):
    """The network's input, numbered 0, or the result of a layer, numbered from 1."""

    number: int
    shape: Shape


class Parameter(NamedTuple):
    """The shape of an array, and the distribution of its elements."""

    shape: Shape
    mean: float
    deviation: float

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Draw the array. Uniform numbers are several times quicker to make than normal ones."""
        array = rng.random(self.shape, np.float32)
        width = math.sqrt(12) * self.deviation
        array *= width
        array += self.mean - width / 2
        return array


@dataclass(frozen=True)
class Layer:
    """``activation(op(*inputs, **parameters, **options) + residual)``.

    `op` is "flatten", "concatenate", "multiply", or a function's name in cupyops and PyTorch alike.
    """

    op: str
    inputs: tuple[Value, ...]
    shape: Shape
    options: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, Parameter] = field(default_factory=dict)
    activation: str | None = None
    residual: Value | None = None

    @property
    def reads(self) -> tuple[Value, ...]:
        """The inputs, and then the residual if there is one."""
        return (*self.inputs, self.residual) if self.residual else self.inputs

    @property
    def is_product(self) -> bool:
        """Whether it is a convolution or a linear layer."""
        return self.op.startswith(("conv", "linear"))


class Network:
    """A network under construction. Each method adds layers, and returns their result.

    `norm` is "batch", "instance" or "group". None stands for batch normalisation that has been
    folded into the weights, or for none at all.
    """

    def __init__(self, shape: Shape, norm: str | None = None) -> None:
        self.input, self.norm, self.rank = Value(0, shape), norm, len(shape) - 2
        self.layers: list[Layer] = []

    def conv(
        self,
        x: Value,
        width: int,
        kernel: Size,
        stride: Size = 1,
        *,
        groups: int = 1,
        activation: str | None = None,
        residual: Value | None = None,
        normalized: bool = True,
        gain: float = 1,
    ) -> Value:
        """Convolve, with padding that keeps the size at stride 1, and normalise."""
        kernel, stride = self._per_axis(kernel), self._per_axis(stride)
        padding = tuple((k - 1) // 2 for k in kernel)
        shape = (x.shape[0], width, *_slid(x.shape[2:], kernel, stride, padding))
        options = {"stride": stride, "padding": padding, "groups": groups}
        weight = (width, x.shape[1] // groups, *kernel)
        gain *= _GAINS[activation] * (_BRANCH_GAIN if residual else 1)
        parameters = _weight_and_bias(weight, width, gain / math.prod(weight[1:]))
        op = f"conv{self.rank}d"
        if not (normalized and self.norm):
            return self._add(Layer(op, (x,), shape, options, parameters, activation, residual))
        if self.norm == "batch":  # as in torchvision
            del parameters["bias"]
        y = self._add(Layer(op, (x,), shape, options, parameters))
        return self._normalize(y, activation, residual)

    def upsample(self, x: Value, like: Value) -> Value:
        """Undo a pooling by 2 of `like`, with a transposed convolution of size and stride 2."""
        channels, width = x.shape[1], like.shape[1]
        options = {
            "stride": self._per_axis(2),
            "output_padding": tuple(n % 2 for n in like.shape[2:]),
        }
        parameters = _weight_and_bias((channels, width, *self._per_axis(2)), width, 1 / channels)
        op = f"conv_transpose{self.rank}d"
        return self._add(Layer(op, (x,), like.shape, options, parameters))

    def max_pool(self, x: Value, kernel: int, stride: int, padding: int = 0) -> Value:
        """Take the maximum of each window."""
        window = [self._per_axis(size) for size in (kernel, stride, padding)]
        options = dict(zip(("kernel_size", "stride", "padding"), window, strict=True))
        shape = (*x.shape[:2], *_slid(x.shape[2:], *window))
        return self._add(Layer(f"max_pool{self.rank}d", (x,), shape, options))

    def global_average(self, x: Value) -> Value:
        """Average each channel, keeping its axes."""
        shape = (*x.shape[:2], *self._per_axis(1))
        return self._add(Layer(f"adaptive_avg_pool{self.rank}d", (x,), shape, {"output_size": 1}))

    def classify(self, x: Value, classes: int) -> Value:
        """Average each channel, and apply a linear layer."""
        batch, channels = x.shape[:2]
        rows = self._add(Layer("flatten", (self.global_average(x),), (batch, channels)))
        parameters = _weight_and_bias((classes, channels), classes, 1 / channels)
        return self._add(Layer("linear", (rows,), (batch, classes), parameters=parameters))

    def concatenate(self, a: Value, b: Value) -> Value:
        """Join two sets of channels."""
        shape = (a.shape[0], a.shape[1] + b.shape[1], *a.shape[2:])
        return self._add(Layer("concatenate", (a, b), shape))

    def multiply(self, x: Value, factors: Value) -> Value:
        """Scale each channel."""
        return self._add(Layer("multiply", (x, factors), x.shape))

    def draw(self) -> Iterator[tuple[Layer, dict[str, np.ndarray]]]:
        """Give each layer with its seeded parameters."""
        rng = np.random.default_rng(2)
        for layer in self.layers:
            yield layer, {name: each.draw(rng) for name, each in layer.parameters.items()}

    def chain(self, calls: Sequence[Callable[..., Any]]) -> Callable[[Any], Any]:
        """Join a call for each layer into one, which drops each value after its last use."""
        reads = [[value.number for value in layer.reads] for layer in self.layers]
        last_use = {number: place for place, numbers in enumerate(reads) for number in numbers}
        spent = [{n for n in numbers if last_use[n] == i} for i, numbers in enumerate(reads)]
        steps = list(zip(calls, reads, spent, strict=True))

        def run(x: Any) -> Any:
            values = [x]
            for call, numbers, done in steps:
                values.append(call(*[values[number] for number in numbers]))
                for number in done:
                    values[number] = None
            return values[-1]

        return run

    def _normalize(self, x: Value, activation: str | None, residual: Value | None) -> Value:
        channels, scale = x.shape[1:2], math.sqrt(_BRANCH_GAIN) if residual else 1
        parameters = {
            "weight": Parameter(channels, scale, scale * _BIAS_DEVIATION),
            "bias": Parameter(channels, 0, _BIAS_DEVIATION),
        }
        options = {
            "batch": {"training": True},
            "instance": {},
            "group": {"num_groups": NORM_GROUPS},
        }
        if self.norm == "batch":
            parameters["running_mean"] = Parameter(channels, 0, 0)
            parameters["running_var"] = Parameter(channels, 1, 0)
        op = f"{self.norm}_norm"
        layer = Layer(op, (x,), x.shape, options[self.norm], parameters, activation, residual)
        return self._add(layer)

    def _add(self, layer: Layer) -> Value:
        self.layers.append(layer)
        return Value(len(self.layers), layer.shape)

    def _per_axis(self, size: Size) -> Shape:
        return size if isinstance(size, tuple) else (size,) * self.rank


def _weight_and_bias(weight: Shape, width: int, variance: float) -> dict[str, Parameter]:
    return {
        "weight": Parameter(weight, 0, math.sqrt(variance)),
        "bias": Parameter((width,), 0, _BIAS_DEVIATION),
    }


def _slid(size: Shape, kernel: Shape, stride: Shape, padding: Shape) -> Shape:
    axes = zip(size, kernel, stride, padding, strict=True)
    return tuple((n + 2 * p - k) // s + 1 for n, k, s, p in axes)
