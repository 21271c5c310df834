"""ONNX's nodes for the layers of networks, as calls of our operators."""

import numpy as np

from tests.operators.calls import Call

DILATED_AVERAGE = "average pooling takes no dilation"
OUT_OF_SCOPE = {
    "test_averagepool_1d_dilations_same_lower": DILATED_AVERAGE,
    "test_averagepool_1d_dilations_same_upper": DILATED_AVERAGE,
    "test_averagepool_2d_dilations": DILATED_AVERAGE,
    "test_averagepool_2d_dilations_count_include_pad": DILATED_AVERAGE,
    "test_averagepool_2d_dilations_valid": DILATED_AVERAGE,
    "test_averagepool_3d_dilations_small": DILATED_AVERAGE,
    **{
        f"test_averagepool_3d_dilations_large_count_include_pad_is_{n}_ceil_mode_is_{ceil}": (
            DILATED_AVERAGE
        )
        for n in (0, 1)
        for ceil in (False, True)
    },
    "test_maxunpool_export_4d": "unpooling has at most three spatial axes",
    "test_roialign_mode_max": "roi_align averages its samples",
}


def call(device, name, **arguments):
    """Run an operator in its input's own dtype."""
    given = Call.of(name, **{key: value for key, value in arguments.items() if value is not None})
    return given.astype(arguments.get("input", np.float32(0)).dtype).run(device)


def window(x, kernel, strides=1, dilations=1, pads=None, auto_pad=b"NOTSET"):
    padding = np.reshape(pads, (2, -1)).T.tolist() if pads else 0
    if auto_pad == b"SAME_UPPER":
        padding = "same"
    elif auto_pad == b"SAME_LOWER":
        last = (np.array(x.shape[2:]) - 1) % strides
        total = (np.subtract(kernel, 1) * dilations - last).clip(min=0)
        padding = np.column_stack([total - total // 2, total // 2]).tolist()
    return {"stride": strides, "padding": padding, "dilation": dilations}


def plane_starts(shape):
    """ONNX counts its indices over the whole tensor."""
    planes = np.arange(shape[0] * shape[1]).reshape(*shape[:2], *[1] * (len(shape) - 2))
    return planes * np.prod(shape[2:])


def max_pool(device, x, *, kernel_shape, ceil_mode=0, storage_order=0, **rest):
    options = window(x, kernel_shape, **rest) | {"ceil_mode": bool(ceil_mode)}
    name = f"max_pool{x.ndim - 2}d"
    y, indices = call(
        device, name, input=x, kernel_size=kernel_shape, return_indices=True, **options
    )
    if storage_order:
        indices = np.ravel_multi_index(
            np.unravel_index(indices, x.shape[2:]), x.shape[2:], order="F"
        )
    return y, indices + plane_starts(x.shape)


def average_pool(device, x, *, kernel_shape, ceil_mode=0, count_include_pad=0, **rest):
    options = window(x, kernel_shape, **rest)
    assert options.pop("dilation") == 1
    options |= {"ceil_mode": bool(ceil_mode), "count_include_pad": bool(count_include_pad)}
    return call(device, f"avg_pool{x.ndim - 2}d", input=x, kernel_size=kernel_shape, **options)


def global_pool(kind):
    return lambda device, x: call(
        device, f"adaptive_{kind}_pool{x.ndim - 2}d", input=x, output_size=1
    )


def max_unpool(device, x, indices, output_shape=None, *, kernel_shape, strides):
    default = (*x.shape[:2], *((np.array(x.shape[2:]) - 1) * strides + kernel_shape))
    indices = indices - plane_starts(default if output_shape is None else output_shape)
    options = {"kernel_size": kernel_shape, "stride": strides, "output_size": output_shape}
    return call(device, f"max_unpool{x.ndim - 2}d", input=x, indices=indices, **options)


def conv(device, x, w, *, kernel_shape, **rest):
    return call(device, f"conv{x.ndim - 2}d", input=x, weight=w, **window(x, kernel_shape, **rest))


def conv_transpose(device, x, w, *, group=1, output_padding=0, output_shape=None, **rest):
    kernel = rest.pop("kernel_shape", w.shape[2:])
    options = window(x, kernel, **rest)
    sizes = np.array(x.shape[2:])
    full = (sizes - 1) * options["stride"] + np.subtract(kernel, 1) * options["dilation"] + 1
    if options["padding"] == "same":
        excess = full - sizes * options["stride"]
        options["padding"] = np.column_stack([excess // 2, excess - excess // 2])
    options["output_padding"] = output_padding if output_shape is None else output_shape - full
    return call(device, f"conv_transpose{x.ndim - 2}d", input=x, weight=w, groups=group, **options)


def deform_conv(device, x, w, offset, bias=None, mask=None, *, kernel_shape, pads, offset_group=1):
    arrays = {"input": x, "weight": w, "offset": offset, "bias": bias, "mask": mask}
    return call(device, "deform_conv2d", **arrays, **window(x, kernel_shape, pads=pads))


def roi_align(device, x, corners, images, *, output_height, output_width, **rest):
    aligned = rest.pop("coordinate_transformation_mode") == b"half_pixel"
    boxes = np.column_stack([images.astype(corners.dtype), corners])
    size = (output_height, output_width)
    return call(
        device, "roi_align", input=x, boxes=boxes, output_size=size, aligned=aligned, **rest
    )


def non_max_suppression(device, boxes, scores, limit, iou, lowest, *, center_point_box=0):
    first, second = np.split(boxes, 2, axis=-1)
    pair = (first - second / 2, first + second / 2) if center_point_box else (first, second)
    corners = np.concatenate([np.minimum(*pair), np.maximum(*pair)], axis=-1)
    image, label, box = np.nonzero(scores > lowest)
    classes = image * scores.shape[1] + label
    arrays = {"boxes": corners[image, box], "scores": scores[image, label, box], "idxs": classes}
    (kept,) = call(device, "batched_nms", iou_threshold=iou.item(), **arrays)
    best = np.concatenate([kept[classes[kept] == c][: limit.item()] for c in np.unique(classes)])
    return (np.column_stack([image, label, box])[best],)


def elementwise(name):
    return lambda device, x: call(device, name, input=x)


def leaky_relu(device, x, *, alpha=0.01):
    return call(device, "leaky_relu", input=x, negative_slope=alpha)


def elu(device, x, *, alpha=1.0):
    return call(device, "elu", input=x, alpha=alpha)


def gelu(device, x, *, approximate=b"none"):
    return call(device, "gelu", input=x, approximate=approximate.decode())


def softmax(device, x, *, axis=-1):
    return call(device, "softmax", input=x, axis=axis)


def log_softmax(device, x, *, axis=-1):
    return call(device, "log_softmax", input=x, axis=axis)


def concat(device, *xs, axis):
    return Call("concatenate", {f"inputs[{i}]": x for i, x in enumerate(xs)}, {"axis": axis}).run(
        device
    )


OPERATORS = {
    "AveragePool": average_pool,
    "Concat": concat,
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "DeformConv": deform_conv,
    "Elu": elu,
    "Gelu": gelu,
    "GlobalAveragePool": global_pool("avg"),
    "GlobalMaxPool": global_pool("max"),
    "LeakyRelu": leaky_relu,
    "LogSoftmax": log_softmax,
    "MaxPool": max_pool,
    "MaxUnpool": max_unpool,
    "NonMaxSuppression": non_max_suppression,
    "RoiAlign": roi_align,
    "Softmax": softmax,
    **{
        op: elementwise(op.lower())
        for op in ("Exp", "HardSwish", "Log", "Relu", "Sigmoid", "Softplus", "Sqrt", "Tanh")
    },
}
