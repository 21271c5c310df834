// Moves the channel axis from one end of an image to the other.

constexpr int TILE = WARP;

// Turns (batch, rows, columns) into (batch, columns, rows), adding any bias to each column.
// Blocks are (TILE, BLOCK / TILE). Going through a tile coalesces both the reads and the writes.
extern "C" __global__ void transpose(const From* __restrict__ x, const To* __restrict__ bias,
                                     Index batch, Index rows, Index columns, To* __restrict__ y) {
  using Real = SumType<From>;
  __shared__ Real tile[TILE][TILE + 1];  // the odd width spreads a column over the banks
  const int lane = threadIdx.x;
  for (Index image = blockIdx.z; image < batch; image += gridDim.z) {
    for (Index top = blockIdx.y * TILE; top < rows; top += gridDim.y * TILE) {
      for (Index left = blockIdx.x * TILE; left < columns; left += gridDim.x * TILE) {
#pragma unroll
        for (int step = 0; step < TILE; step += BLOCK / TILE) {
          const int i = step + threadIdx.y;
          if (top + i < rows && left + lane < columns) {
            tile[i][lane] = Real(x[(image * rows + top + i) * columns + left + lane]);
          }
        }
        __syncthreads();
#pragma unroll
        for (int step = 0; step < TILE; step += BLOCK / TILE) {
          const int i = step + threadIdx.y;
          if (left + i < columns && top + lane < rows) {
            const Real value = bias ? tile[lane][i] + Real(bias[left + i]) : tile[lane][i];
            y[(image * columns + left + i) * rows + top + lane] = To(value);
          }
        }
        __syncthreads();
      }
    }
  }
}
