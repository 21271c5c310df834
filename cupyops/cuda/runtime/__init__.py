"""What the CUDA kernels share: launching, the accumulator, layouts and cuBLAS."""
