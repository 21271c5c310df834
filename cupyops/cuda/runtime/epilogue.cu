// Finishes sums that are laid out as their result is. They may be in the result itself.

extern "C" __global__ void finish(const SumType<T>* sums, const T* __restrict__ bias,
                                  const T* __restrict__ residual, Ending ending, Planes planes,
                                  Divisor channels, Index count, T* result) {
  const Epilogue epilogue{bias, residual, ending};
  FOR_EACH_ITEM(i, count) {
    const Place place = planes.place(i);
    Index image = place.plane;
    result[i] = epilogue(sums[i], channels.peel(image), place);
  }
}
