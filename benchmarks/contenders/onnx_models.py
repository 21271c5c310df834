"""Workloads as ONNX models, with the weights as constants so that a runtime can pack them."""

import re
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from benchmarks.workloads import NETWORKS, Workload
from benchmarks.workloads.operands import operands

OPSET = 19
IR_VERSION = 9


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

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        """Add an operator. The last one gives the model's output."""
        name = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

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
    op = re.sub(r"\dd$", "", workload.op)
    if op not in _BUILDERS or (workload.is_detection and len(workload.size) != 2):
        return None
    if op.startswith("adaptive") and workload.params["output_size"] != 1:
        return None
    graph = Graph()
    builder, onnx_op = _BUILDERS[op]
    builder(graph, onnx_op, workload)
    return graph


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


def _resnet(graph: Graph, name: str, workload: Workload) -> None:
    from examples import resnet

    def conv(layer: resnet.Conv, x: str) -> str:
        constants = graph.constant(layer.weight), graph.constant(layer.bias)
        window = {"strides": [layer.stride] * 2, "pads": [layer.padding] * 4}
        return graph.node("Conv", x, *constants, kernel_shape=layer.weight.shape[2:], **window)

    network = resnet.from_state(resnet.pretrained_state(name))
    x = graph.node("Relu", conv(network.stem, graph.input(operands(workload)["input"])))
    x = graph.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in network.blocks:
        y = x
        for layer in block.convs[:-1]:
            y = graph.node("Relu", conv(layer, y))
        shortcut = conv(block.shortcut, x) if block.shortcut else x
        x = graph.node("Relu", graph.node("Add", conv(block.convs[-1], y), shortcut))
    x = graph.node("Flatten", graph.node("GlobalAveragePool", x))
    graph.node("Gemm", x, graph.constant(network.weight), graph.constant(network.bias), transB=1)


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
} | {name: (_resnet, name) for name in NETWORKS}
