"""Convolution, its two gradients, and the matrix product."""

from cupyops.core.arrays import Array
from cupyops.core.geometry import Convolution
from cupyops.core.settings import config
from cupyops.cpu.convolution.matmul import matmul
from cupyops.cpu.convolution.methods import forward_plan, transpose_plan, weight_grad_plan
from cupyops.cpu.runtime.boundary import load, stage, store
from cupyops.cpu.simd.loops import lanes_of

__all__ = ["conv", "conv_input_grad", "conv_weight_grad", "matmul"]


def conv(x: Array, w: Array, bias: Array | None, convolution: Convolution, y: Array) -> None:
    """Correlate `x` with `w`."""
    plan = forward_plan(*convolution, len(x), w.shape[:2], lanes_of(x), not config.winograd)
    values = stage(y)
    plan.run(load(x), plan.pack(load(w)), load(bias), values)
    store(values, y)


def conv_input_grad(
    gy: Array, w: Array, bias: Array | None, convolution: Convolution, gx: Array
) -> None:
    """Apply the transpose of `conv` in x."""
    plan = transpose_plan(*convolution, len(gy), w.shape[:2], lanes_of(gy), not config.winograd)
    values = stage(gx)
    plan.run(load(gy), plan.pack(load(w)), load(bias), values)
    store(values, gx)


def conv_weight_grad(x: Array, gy: Array, convolution: Convolution, gw: Array) -> None:
    """Apply the transpose of `conv` in w."""
    if not x.size:
        gw.fill(0)
        return
    plan = weight_grad_plan(*convolution, len(x), gw.shape[:2], lanes_of(x))
    values = stage(gw)
    plan.weight_grad(load(x), load(gy), values)
    store(values, gw)
