// Choosing elements. Only bits move, so one variant serves all the dtypes of a size.

using Element = Run<Word, WORDS>;

struct Constant {
  unsigned long long low, high;
};

extern "C" __global__ void pick(const Element* __restrict__ source, Planes source_planes, Axis z,
                                Axis y, Axis x, Constant constant, Shares shares, Index count,
                                Planes target_planes, Element* target) {
  FOR_EACH_ITEM(item, count) {
    const Share share = shares.at(item);
    const Index depth = z.picked(share.z), row = y.picked(share.y), column = x.picked(share.x);
    const bool inside = depth >= 0 && row >= 0 && column >= 0;
    const Index pixel = (depth * y.input + row) * x.input + column;
    Element elements[PLANES];
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      elements[p].values[WORDS - 1] = Word(constant.high);
      elements[p].values[0] = Word(constant.low);
      if (inside && share.bundle.has(p))
        elements[p] = source_planes.of(source, share.bundle[p])[pixel];
    }
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      if (share.bundle.has(p)) target_planes.of(target, share.bundle[p])[share.pixel] = elements[p];
    }
  }
}
