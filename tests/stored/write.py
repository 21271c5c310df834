"""Write what users store: ``python tests/stored/write.py FOLDER``, with a release on PYTHONPATH.

Each folder here is named for the commit of the release that wrote it; 143e3d8 is 0.1.0. Add one
for a new release, and never write one again.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import torch

import cupyops
import cupyops.dask
import cupyops.torch


def variables():
    trained = cupyops.Variable(np.float32([[1, 2], [3, 4]]), name="weight")
    (trained * trained).sum().backward()
    frozen = cupyops.Variable(np.float16([5, 6]), requires_grad=False)
    stored = {"trained": trained, "frozen": frozen, "computed": trained * 2}
    return {protocol: pickle.dumps(stored, protocol) for protocol in (0, 2, 4, 5)}


def public_names(module, names=None):
    """Pickle each apart, so that a test can load any one first."""
    return {name: pickle.dumps(getattr(module, name)) for name in names or module.__all__}


def layers():
    """Yield each module, with its arguments."""
    torch.manual_seed(0)
    for rank, kind in (2, cupyops.torch.DeformConv2d), (3, cupyops.torch.DeformConv3d):
        taps, outputs = 2**rank, [2] * rank
        shapes = [(1, 2, *[3] * rank), (1, taps * rank, *outputs), (1, taps, *outputs)]
        layer = kind(2, 4, 2, stride=2, padding=1, groups=2, bias=rank == 2)
        yield layer, [torch.randn(shape) for shape in shapes]
    arguments = [torch.randn(1, 2, 5, 6), torch.tensor([[0, 1.0, 2, 9, 7]])]
    yield cupyops.torch.RoIAlign((2, 3), 0.5, 2, aligned=True), arguments
    yield cupyops.torch.RoIPool(2, 0.5), arguments


class EachKernel(torch.nn.Module):
    """Reaches each operator, and each type of option, that a forward pass can."""

    def forward(self, x, w, boxes, theta):
        ops, corners, offset = cupyops.torch, boxes[:, 1:], x.repeat(1, 9, 1, 1)
        pooled, indices = ops.max_pool2d(x, 2, return_indices=True)
        return (
            ops.max_unpool2d(pooled, indices, 2),
            ops.adaptive_max_pool2d(x, 3),
            ops.avg_pool2d(x, 3, divisor_override=2),
            ops.conv2d(x, w, activation="silu"),
            ops.conv_transpose2d(x, w, stride=2),
            ops.deform_conv2d(x, offset, w, padding=1),
            ops.roi_pool(x, [corners], 2),
            ops.roi_align(x, boxes, 2),
            ops.box_iou(corners, corners),
            ops.nms(corners, corners[:, 0], 0.1),
            ops.grid_sample(x, ops.affine_grid(theta, x.shape), padding_mode="border"),
            ops.interpolate(ops.pad(x, (1, 2), value=3), 5, mode="bicubic"),
            ops.group_norm(x, 1),
        )


def program_inputs():
    x, w, theta = (torch.arange(n).sin() for n in (32, 36, 6))
    boxes = torch.tensor([[0, 0.5, 1, 3, 3], [0, 1, 0, 3, 2.5]])
    return x.reshape(1, 2, 4, 4), w.reshape(2, 2, 3, 3), boxes, theta.reshape(1, 2, 3)


def write_program(folder):
    shapes = (None, None, {0: torch.export.Dim("boxes")}, None)
    program = torch.export.export(EachKernel(), program_inputs(), dynamic_shapes=shapes)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It holds the writer's paths.
    torch.export.save(program, folder / "program.pt2")


def main(folder):
    checks = ("check_backward", "check_double_backward", "numerical_grad")
    names = {"cupyops.gradient_check": public_names(cupyops.gradient_check, checks)}
    names |= {m.__name__: public_names(m) for m in (cupyops, cupyops.dask, cupyops.torch)}
    (folder / "public_names.pickle").write_bytes(pickle.dumps(names))
    (folder / "variables.pickle").write_bytes(pickle.dumps(variables()))

    modules, states = {}, {}
    for layer, arguments in layers():
        name, result = type(layer).__name__, layer(*arguments).detach().numpy()
        modules[name] = layer, [tensor.numpy() for tensor in arguments], result
        states[name] = layer.state_dict()
    (folder / "modules.pickle").write_bytes(pickle.dumps(modules))
    torch.save(states, folder / "state_dicts.pt")
    write_program(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
