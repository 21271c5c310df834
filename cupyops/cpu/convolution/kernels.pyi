from cupyops.core.activations import Activation
from cupyops.core.arrays import Array
from cupyops.core.geometry import Convolution

def conv(
    x: Array, w: Array, bias: Array, residual: Array, options: Convolution, y: Array
) -> None: ...
def conv_input_grad(
    gy: Array, w: Array, bias: Array, residual: Array, options: Convolution, gx: Array
) -> None: ...
def conv_weight_grad(x: Array, gy: Array, options: Convolution, gw: Array) -> None: ...
def linear(
    x: Array, w: Array, bias: Array, residual: Array, activation: Activation, y: Array
) -> None: ...
