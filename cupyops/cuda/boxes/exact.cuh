// Products that are never fused into an addition. Box geometry and IoU must round as they do on
// the CPU, or bins, sample counts and suppressions would differ.

__device__ float times(float a, float b) { return __fmul_rn(a, b); }
__device__ double times(double a, double b) { return __dmul_rn(a, b); }
