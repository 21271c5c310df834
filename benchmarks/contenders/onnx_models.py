"""Workloads as ONNX models, with the weights as constants so that a runtime can pack them."""

import math
import re
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from benchmarks.workloads import Workload
from benchmarks.workloads.network import Layer
from benchmarks.workloads.operands import operands

OPSET = 21
IR_VERSION = 10


class Graph:
    """A model under construction. Each method returns the name of the value that it adds."""

    def __init__(self) -> None:
        self.feeds: dict[str, np.ndarray] = {}
        self._constants: list[TensorProto] = []
        self._nodes: list[Any] = []

    def input(self, array: np.ndarray) -> str:
        """Add an array that is passed to every run."""
        name = f"input{len(self.feeds)}"
        self.feeds[name] = np.ascontiguousarray(array)
        return name

    def constant(self, array: np.ndarray) -> str:
        """Add an array that is part of the model."""
        self._constants.append(numpy_helper.from_array(array, f"constant{len(self._constants)}"))
        return self._constants[-1].name

    def node(self, op: str, *inputs: str, unused: int = 0, **attributes: Any) -> str:
        """Add an operator, with some `unused` outputs more. The last gives the model's output."""
        name = f"value{len(self._nodes)}"
        outputs = [name, *(f"{name}_{index}" for index in range(unused))]
        self._nodes.append(helper.make_node(op, inputs, outputs, **attributes))
        return name

    def integers(self, *values: int) -> str:
        """Add a constant list, such as a shape."""
        return self.constant(np.array(values, np.int64))

    def reshaped(self, x: str, axes: tuple[int, ...], *shape: int) -> str:
        """Add a transposition to `axes`, and then a change of shape."""
        return self.node("Reshape", self.node("Transpose", x, perm=axes), self.integers(*shape))

    def serialize(self) -> bytes:
        """Give the finished model."""
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feeds.items()
        ]
        output = helper.make_empty_tensor_value_info(self._nodes[-1].output[0])
        graph = helper.make_graph(self._nodes, "workload", inputs, [output], self._constants)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        return model.SerializeToString()


def build(workload: Workload) -> Graph | None:
    """Express a workload in ONNX, or give None where ONNX has no such operator."""
    if workload.is_network:
        return _network(workload)
    op = _without_rank(workload.op)
    if workload.dtype == "float16":  # On a CPU, the runtimes compute in float32.
        return None
    if op not in _BUILDERS or (workload.is_detection and len(workload.size) != 2):
        return None
    if op.startswith("adaptive") and workload.params["output_size"] != 1:
        return None
    graph = Graph()
    builder, onnx_op = _BUILDERS[op]
    builder(graph, onnx_op, workload)
    return graph


def _without_rank(op: str) -> str:
    return re.sub(r"\dd$", "", op)


def _window(workload: Workload) -> dict[str, Any]:
    return {
        "kernel_shape": workload.weight[2:] or workload.per_axis("kernel_size"),
        "strides": workload.per_axis("stride"),
        "pads": workload.per_axis("padding", 0) * 2,
        "dilations": workload.per_axis("dilation"),
    }


def _pool(graph: Graph, op: str, workload: Workload) -> None:
    attributes = _window(workload) | {"ceil_mode": int(workload.params.get("ceil_mode", False))}
    if op == "AveragePool":
        attributes["count_include_pad"] = 1
    graph.node(op, graph.input(operands(workload)["input"]), **attributes)


def _global_pool(graph: Graph, op: str, workload: Workload) -> None:
    graph.node(op, graph.input(operands(workload)["input"]))


def _conv(graph: Graph, op: str, workload: Workload) -> None:
    arrays = operands(workload)
    inputs = graph.input(arrays["input"]), graph.constant(arrays["weight"])
    graph.node(op, *inputs, group=workload.params.get("groups", 1), **_window(workload))


def _deform_conv(graph: Graph, op: str, workload: Workload) -> None:
    arrays = operands(workload)
    x, offset = graph.input(arrays["input"]), graph.input(arrays["offset"])
    inputs = [x, graph.constant(arrays["weight"]), offset]
    if workload.mask:
        bias = np.zeros(workload.weight[0], workload.dtype)
        inputs += [graph.constant(bias), graph.input(arrays["mask"])]
    groups = workload.input[1] // workload.weight[1]
    graph.node(op, *inputs, group=groups, offset_group=workload.offset_groups, **_window(workload))


def _roi_pool(graph: Graph, op: str, workload: Workload) -> None:
    arrays = operands(workload)
    graph.node(
        op,
        graph.input(arrays["input"]),
        graph.input(arrays["boxes"]),
        pooled_shape=workload.per_axis("output_size"),
        spatial_scale=workload.params["spatial_scale"],
    )


def _roi_align(graph: Graph, op: str, workload: Workload) -> None:
    arrays, params = operands(workload), workload.params
    height, width = workload.per_axis("output_size")
    transformation = "half_pixel" if params.get("aligned") else "output_half_pixel"
    graph.node(
        op,
        graph.input(arrays["input"]),
        graph.input(arrays["boxes"][:, 1:]),
        graph.input(arrays["boxes"][:, 0].astype(np.int64)),
        output_height=height,
        output_width=width,
        spatial_scale=params["spatial_scale"],
        sampling_ratio=params["sampling_ratio"],
        coordinate_transformation_mode=transformation,
    )


def _nms(graph: Graph, op: str, workload: Workload) -> None:
    arrays = operands(workload)
    triples = graph.node(
        op,
        graph.input(arrays["boxes"][None]),
        graph.input(arrays["scores"][None, None]),
        graph.constant(np.array([workload.boxes])),
        graph.constant(np.array([workload.params["iou_threshold"]], np.float32)),
    )
    graph.node("Gather", triples, graph.constant(np.array(2)), axis=1)  # (image, class, box)


def _grid_sample(graph: Graph, op: str, workload: Workload) -> None:
    params = workload.params
    x, grid = map(graph.input, operands(workload).values())
    if workload.affine:
        size, aligned = graph.integers(*workload.input), int(params["align_corners"])
        grid = graph.node("AffineGrid", grid, size, align_corners=aligned)
    graph.node(
        op,
        x,
        grid,
        mode=params.get("mode", "bilinear").removeprefix("bi"),
        padding_mode=params.get("padding_mode", "zeros"),
        align_corners=int(params["align_corners"]),
    )


def _affine_grid(graph: Graph, op: str, workload: Workload) -> None:
    theta, params = graph.input(operands(workload)["theta"]), workload.params
    graph.node(
        op, theta, graph.integers(*params["size"]), align_corners=int(params["align_corners"])
    )


def _attention(graph: Graph, op: str, workload: Workload) -> None:
    """Sample each level and add it to the others, as the PyTorch contender does."""
    value, locations, weights = map(graph.input, operands(workload).values())
    (batch, _, heads, channels), sizes = workload.input, workload.params["spatial_shapes"]
    items, rank, plane = batch * heads, len(sizes[0]), (workload.points, workload.queries)
    one, two = (graph.constant(np.array(n, np.float32)) for n in (1, 2))
    grids = graph.node("Sub", graph.node("Mul", locations, two), one)

    def part(x: str, axis: int, start: int, length: int) -> str:
        return graph.node("Slice", x, *map(graph.integers, (start, start + length, axis)))

    sums, start = [], 0
    for level, size in enumerate(sizes):
        pixels = part(value, 1, start, math.prod(size))
        start += math.prod(size)
        image = graph.reshaped(pixels, (0, 2, 3, 1), items, channels, *size)
        output = (*[1] * (rank - 2), *plane)
        grid = graph.reshaped(part(grids, 3, level, 1), (0, 2, 3, 4, 1, 5), items, *output, rank)
        weight = graph.reshaped(part(weights, 3, level, 1), (0, 2, 3, 4, 1), items, 1, *output)
        terms = graph.node("Mul", graph.node(op, image, grid), weight)
        sums.append(graph.node("ReduceSum", terms, graph.integers(-2), keepdims=0))
    total = graph.node("Reshape", graph.node("Sum", *sums), graph.integers(batch, -1, plane[1]))
    graph.node("Transpose", total, perm=(0, 2, 1))


def _resize(graph: Graph, op: str, workload: Workload) -> None:
    params = workload.params
    mode = re.sub("^(bi|tri)", "", params["mode"])
    if mode == "nearest":
        attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    elif mode == "nearest-exact":
        mode, attributes = "nearest", {"nearest_mode": "round_prefer_ceil"}
    elif params.get("align_corners"):
        attributes = {"coordinate_transformation_mode": "align_corners"}
    elif params.get("antialias"):
        attributes = {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
    else:
        attributes = {}
    if "size" in params:
        target = "", graph.integers(*workload.input[:2], *params["size"])
    else:
        target = (graph.constant(np.array([1, 1, *workload.per_axis("scale_factor")], np.float32)),)
    graph.node(op, graph.input(operands(workload)["input"]), "", *target, mode=mode, **attributes)


def _pad(graph: Graph, op: str, workload: Workload) -> None:
    amounts, mode = workload.params["pad"], workload.params["mode"]
    others = (0,) * (len(workload.input) - len(amounts) // 2)
    pads = graph.integers(*others, *amounts[-2::-2], *others, *amounts[::-2])
    mode = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    graph.node(op, graph.input(operands(workload)["input"]), pads, mode=mode)


def _norm(graph: Graph, op: str, workload: Workload) -> None:
    x, weight, bias = operands(workload).values()
    inputs = [graph.input(x), graph.constant(weight), graph.constant(bias)]
    attributes = {}
    if op == "BatchNormalization":
        inputs += [graph.constant(np.zeros_like(bias)), graph.constant(np.ones_like(bias))]
        attributes = {"training_mode": 1, "unused": 2}
    elif op == "GroupNormalization":
        attributes = {"num_groups": workload.params["num_groups"]}
    elif op == "LayerNormalization":
        attributes = {"axis": -weight.ndim}
    graph.node(op, *inputs, **attributes)


def _activation(graph: Graph, name: str, workload: Workload) -> None:
    _activate(graph, name, graph.input(operands(workload)["input"]))


def _activate(graph: Graph, name: str, x: str) -> str:
    if name == "relu6":
        return graph.node("Clip", x, *(graph.constant(np.array(n, np.float32)) for n in (0, 6)))
    if name == "silu":
        return graph.node("Mul", x, graph.node("Sigmoid", x))
    return graph.node(name.title().replace("_", ""), x)


def _network(workload: Workload) -> Graph:
    graph = Graph()
    values = [graph.input(operands(workload)["input"])]
    for layer, arrays in workload.network().draw():
        inputs = [values[value.number] for value in layer.inputs]
        op, attributes = _layer(layer)
        y = graph.node(op, *inputs, *map(graph.constant, arrays.values()), **attributes)
        if layer.residual:
            y = graph.node("Add", y, values[layer.residual.number])
        values.append(_activate(graph, layer.activation, y) if layer.activation else y)
    return graph


def _layer(layer: Layer) -> tuple[str, dict[str, Any]]:
    op, attributes = _LAYERS[_without_rank(layer.op)]
    attributes = attributes | {
        _ATTRIBUTES[name]: 2 * value if name == "padding" else value
        for name, value in layer.options.items()
        if name in _ATTRIBUTES
    }
    if op.startswith("Conv"):
        attributes["kernel_shape"] = layer.parameters["weight"].shape[2:]
    return op, attributes


_LAYERS = {
    "conv": ("Conv", {}),
    "conv_transpose": ("ConvTranspose", {}),
    "linear": ("Gemm", {"transB": 1}),
    "max_pool": ("MaxPool", {}),
    "adaptive_avg_pool": ("GlobalAveragePool", {}),
    "flatten": ("Flatten", {}),
    "concatenate": ("Concat", {"axis": 1}),
    "multiply": ("Mul", {}),
}
_ATTRIBUTES = {
    "kernel_size": "kernel_shape",
    "stride": "strides",
    "padding": "pads",
    "output_padding": "output_padding",
    "groups": "group",
}
_BUILDERS = {
    "max_pool": (_pool, "MaxPool"),
    "avg_pool": (_pool, "AveragePool"),
    "adaptive_max_pool": (_global_pool, "GlobalMaxPool"),
    "adaptive_avg_pool": (_global_pool, "GlobalAveragePool"),
    "conv": (_conv, "Conv"),
    "conv_transpose": (_conv, "ConvTranspose"),
    "deform_conv": (_deform_conv, "DeformConv"),
    "roi_pool": (_roi_pool, "MaxRoiPool"),
    "roi_align": (_roi_align, "RoiAlign"),
    "nms": (_nms, "NonMaxSuppression"),
    "grid_sample": (_grid_sample, "GridSample"),
    "affine_grid": (_affine_grid, "AffineGrid"),
    "ms_deform_attn": (_attention, "GridSample"),
    "interpolate": (_resize, "Resize"),
    "pad": (_pad, "Pad"),
    "batch_norm": (_norm, "BatchNormalization"),
    "group_norm": (_norm, "GroupNormalization"),
    "instance_norm": (_norm, "InstanceNormalization"),
    "layer_norm": (_norm, "LayerNormalization"),
} | {name: (_activation, name) for name in ("relu", "leaky_relu", "silu", "gelu", "softplus")}
