"""Write an operator of your own: a CUDA kernel, NumPy for the CPU, and a check of two derivatives.

The operator is Charbonnier's penalty, a smooth absolute value that optical flow and denoising use.
The check runs on the GPU if CuPy finds one.
"""

import functools
from types import ModuleType
from typing import Any

import numpy as np
from devices import array_module

import cupyops
from cupyops import FunctionNode, Variable
from cupyops.gradient_check import check_backward

C_TYPES = {"float32": "float", "float64": "double"}
BLOCK = 256
SOURCE = r"""
extern "C" __global__ void charbonnier(const T* x, T epsilon, long long count, T* y) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] = sqrt(x[i] * x[i] + epsilon * epsilon);
}
"""


@functools.cache
def kernel(cupy: ModuleType, dtype: str) -> Any:
    """Give the kernel for one dtype. CuPy compiles it at its first launch."""
    return cupy.RawKernel(f"using T = {C_TYPES[dtype]};{SOURCE}", "charbonnier")


class Charbonnier(FunctionNode):
    """``sqrt(x² + epsilon²)``, element by element."""

    def __init__(self, epsilon: float) -> None:
        self.epsilon = float(epsilon)

    def check_type_forward(self, inputs: tuple[Any, ...]) -> None:
        """Refuse the dtypes that the kernel lacks, on both devices alike."""
        if inputs[0].dtype.name not in C_TYPES:
            raise TypeError(f"charbonnier: expected float32 or float64, got {inputs[0].dtype}")

    def forward_cpu(self, inputs: tuple[np.ndarray, ...]) -> tuple[np.ndarray]:
        """Compute with NumPy."""
        self.retain_inputs((0,))
        self.retain_outputs((0,))
        (x,) = inputs
        return (np.sqrt(x * x + self.epsilon**2),)

    def forward_gpu(self, inputs: tuple[Any, ...]) -> tuple[Any]:
        """Launch one thread for each element."""
        self.retain_inputs((0,))
        self.retain_outputs((0,))
        cupy = cupyops.get_array_module(*inputs)
        x = cupy.ascontiguousarray(inputs[0])  # A kernel sees memory, and knows nothing of strides.
        y = cupy.empty(inputs[0].shape, x.dtype)
        if x.size:
            # Each scalar must have exactly the type of its parameter.
            arguments = x, x.dtype.type(self.epsilon), np.int64(x.size), y
            kernel(cupy, x.dtype.name)((-(-x.size // BLOCK),), (BLOCK,), arguments)
        return (y,)

    def backward(
        self, target_input_indexes: tuple[int, ...], grad_outputs: tuple[Variable, ...]
    ) -> tuple[Variable]:
        """Work on Variables, so that this serves both devices and can be differentiated in turn."""
        (x,), (y,) = self.get_retained_inputs(), self.get_retained_outputs()
        return (grad_outputs[0] * x / y,)


def charbonnier(x: Any, epsilon: float = 0.1) -> Variable:
    """Apply a new node to a Variable or an array."""
    return Charbonnier(epsilon).apply((x,))[0]


def main(xp: ModuleType) -> None:
    """Check both kernels' derivatives, on NumPy's or CuPy's arrays."""
    x = xp.asarray(np.random.default_rng(0).standard_normal((3, 20, 30)))
    check_backward(charbonnier, x, order=2)
    print(f"float64 on {xp.__name__}: two derivatives agree with finite differences")
    check_backward(charbonnier, x.astype(np.float32), order=2, dtype=np.float64)
    print(f"float32 on {xp.__name__}: two derivatives agree with float64 finite differences")


if __name__ == "__main__":
    main(array_module())
