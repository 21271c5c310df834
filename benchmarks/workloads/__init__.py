"""The layers and networks that are timed. Each JSON file beside this one is a suite of them."""

import json
import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from benchmarks.workloads.architectures import ARCHITECTURES
from benchmarks.workloads.network import Network
from cupyops.core.roles import DATA, Roles
from cupyops.functions.operators import OPERATORS

MODES = ("forward", "train", "penalty")
MEMORY_FORMATS = ("contiguous", "channels_last")
LAYOUTS = (*MEMORY_FORMATS, "fortran", "strided", "swapped")


@dataclass(frozen=True)
class Workload:
    """One call of the operator or network `op`, with the keyword arguments `params`.

    `input` is the first operand's shape; for IoU and NMS, that of the image holding the boxes.
    `only` narrows the modes. `memory_format` is the setting under which cupyops runs. A layer's
    input then comes in that format too, and a channels-last layer's forward has a packed weight.
    `layout`, one of `LAYOUTS`, is how the first operand comes to every contender.
    With `graph`, a network is captured in a CUDA graph, and only its launch is timed.

    A grid is the identity plus random offsets, unless it is a `rotation` by so many degrees, or
    holds `points` random places. With `affine`, the call makes its rotation's grid from a matrix.
    Attention has `queries`, with `points` per head and level.

    A row goes `without` the peers that lack its dtype, or would take seconds.
    """

    name: str
    family: str
    op: str
    input: tuple[int, ...]
    params: dict[str, Any] = field(default_factory=dict, hash=False)
    source: str = ""
    weight: tuple[int, ...] = ()
    offset_groups: int = 0
    mask: bool = False
    boxes: int = 0
    classes: int = 0
    rotation: float = 0
    affine: bool = False
    queries: int = 0
    points: int = 0
    dtype: str = "float32"
    only: tuple[str, ...] = MODES
    memory_format: str = "contiguous"
    layout: str = "contiguous"
    graph: bool = False
    without: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """The name, with what tells it from the other rows of that name on a GPU."""
        return self.name + ", float16" * (self.dtype == "float16") + ", graph" * self.graph

    @property
    def is_network(self) -> bool:
        """Whether it is a whole network, rather than a layer."""
        return self.op in ARCHITECTURES

    def network(self) -> Network:
        """List the layers of a whole network."""
        params = dict(self.params)
        network = Network(self.input, params.pop("norm", None))
        ARCHITECTURES[self.op](network, **params)
        return network

    @property
    def roles(self) -> Roles:
        """The role of each array that `op` takes."""
        return {"input": DATA} if self.is_network else OPERATORS[self.op].operands

    @property
    def differentiable(self) -> list[str]:
        """The names of the operands that can have gradients. IoU and NMS have none."""
        return [name for name, role in self.roles.items() if role.gradient == "computed"]

    @property
    def size(self) -> tuple[int, ...]:
        """The input's spatial axes."""
        return self.input[2:] if self.differentiable else self.input

    @property
    def modes(self) -> tuple[str, ...]:
        """The modes in which it can run."""
        return self.only if self.differentiable else ("forward",)

    @property
    def is_detection(self) -> bool:
        """Whether the operator is of torchvision's kind: deformable, or on boxes."""
        return bool(self.offset_groups or self.boxes)

    @property
    def resamples(self) -> bool:
        """Whether the operator samples or resizes."""
        return not self.is_network and OPERATORS[self.op].family in ("sampling", "resizing")

    @property
    def is_attention(self) -> bool:
        """Whether it is deformable attention."""
        return self.op == "ms_deform_attn"

    @property
    def has_format(self) -> bool:
        """Whether it takes feature maps, which can be in either memory format."""
        return "input" in self.roles

    def per_axis(self, param: str, default: int = 1) -> tuple[int, ...]:
        """Give a parameter's value for each spatial axis."""
        value = self.params.get(param, default)
        return value if isinstance(value, tuple) else (value,) * len(self.size)

    def shrunk(self) -> Self:
        """Make the same layer with too little work to be worth timing."""
        boxes = min(self.boxes, 20)
        if not self.differentiable:
            return replace(self, boxes=boxes)
        if self.is_attention:
            return self._with_small_levels()
        if self.op == "affine_grid":
            size = tuple(min(n, 16) for n in self.params["size"])
            shape = (size[0], *self.input[1:])
            return replace(self, input=shape, params=self.params | {"size": size})
        batch, channels, *size = self.input
        # A network halves its planes several times, and must leave some pixels to normalise.
        plane, volume = (37, 17) if self.is_network else (16, 6)
        if "normalized_shape" not in self.params:
            size = [min(n, plane if len(size) < 3 else volume) for n in size]
        shape, params = (min(batch, 2), channels, *size), dict(self.params)
        if self.op == "interpolate" and "size" in params:
            sizes = zip(params["size"], size, self.size, strict=True)
            params["size"] = tuple(min(math.ceil(n * new / old), 25) for n, new, old in sizes)
        return replace(self, input=shape, params=params, boxes=boxes, points=min(self.points, 20))

    def _with_small_levels(self) -> Self:
        batch, pixels, *features = self.input
        levels = tuple(tuple(1 + n // 16 for n in size) for size in self.params["spatial_shapes"])
        few = sum(map(math.prod, levels))
        return replace(
            self,
            input=(min(batch, 2), few, *features),
            params={"spatial_shapes": levels},
            queries=few if self.queries == pixels else min(self.queries, 20),
        )

    def tenfold(self, what: str) -> Self:
        """Make the same layer with ten times the "batch", "volume", "boxes" or "queries"."""
        if what in ("boxes", "queries"):
            return replace(self, **{what: 10 * getattr(self, what)})
        shape = list(self.input)
        shape[{"batch": 0, "volume": 2}[what]] *= 10
        return replace(self, input=tuple(shape))


def load(*suites: str) -> list[Workload]:
    """Read the rows of the named suites."""
    texts = [Path(__file__).with_name(f"{suite}.json").read_bytes() for suite in suites]
    return [Workload(**row) for text in texts for row in json.loads(text, object_hook=_tuples)]


def _tuples(row: dict[str, Any]) -> dict[str, Any]:
    return {key: _frozen(value) for key, value in row.items()}


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
