// Moves the channel axis from one end of an image to the other.

using Real = SumType<To>;

constexpr int TILE = WARP;
constexpr int TILE_STEP = 4;  // blocks are (TILE, TILE_STEP), as in channels_last.py

// Going through shared memory coalesces both the reads and the writes.
__device__ void transpose_tile(const From* x, Index x_stride, const To* bias, int rows, int columns,
                               To* y, Index y_stride) {
  __shared__ Real tile[TILE][TILE + 1];  // the odd width spreads a column over the banks
  const int lane = threadIdx.x;
  x += threadIdx.y * x_stride + lane;
  From loaded[TILE / TILE_STEP] = {};  // so that all the loads are in flight together
#pragma unroll
  for (int step = 0; step < TILE; step += TILE_STEP) {
    const int row = step + threadIdx.y;
    if (row < rows && lane < columns) loaded[step / TILE_STEP] = x[step * x_stride];
  }
#pragma unroll
  for (int step = 0; step < TILE; step += TILE_STEP) {
    tile[step + threadIdx.y][lane] = Real(loaded[step / TILE_STEP]);
  }
  __syncthreads();
  y += threadIdx.y * y_stride + lane;
#pragma unroll
  for (int step = 0; step < TILE; step += TILE_STEP) {
    const int column = step + threadIdx.y;
    if (column < columns && lane < rows) {
      y[step * y_stride] = finished(tile[lane][column], bias, column);
    }
  }
  __syncthreads();
}

// Turns (batch, rows, columns) into (batch, columns, rows), adding any bias to each column.
extern "C" __global__ void transpose(const From* __restrict__ x, const To* __restrict__ bias,
                                     Index batch, Index rows, Index columns, To* __restrict__ y) {
  for (Index image = blockIdx.z; image < batch; image += gridDim.z) {
    for (Index top = blockIdx.y * TILE; top < rows; top += gridDim.y * TILE) {
      for (Index left = blockIdx.x * TILE; left < columns; left += gridDim.x * TILE) {
        transpose_tile(x + (image * rows + top) * columns + left, columns,
                       bias ? bias + left : nullptr, min(rows - top, Index(TILE)),
                       min(columns - left, Index(TILE)), y + (image * columns + left) * rows + top,
                       rows);
      }
    }
  }
}
