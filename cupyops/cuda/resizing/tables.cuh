// The taps of three axes, in arrays that they share.

// Where one axis's part of each array lies.
struct Table {
  Index results, taps;  // Each result has room for this many weights.
  Index first_reach, first_weight, first_total;
  Index result_pitch, tap_pitch;
  bool copied;

  __device__ Index weight_at(Index result, Index tap) const {
    return first_weight + result * result_pitch + tap * tap_pitch;
  }
};
