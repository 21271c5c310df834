// Reading and writing memory in runs.

// Neighbours in a row, moved by one instruction.
template <class Element, int COUNT>
struct alignas(sizeof(Element) * COUNT) Run {
  Element values[COUNT];
};

template <int COUNT, class Element>
__device__ Run<Element, COUNT> load_run(const Element* first) {
  return *reinterpret_cast<const Run<Element, COUNT>*>(first);
}

template <int COUNT, class Element>
__device__ void store_run(Element* first, const Run<Element, COUNT>& run) {
  *reinterpret_cast<Run<Element, COUNT>*>(first) = run;
}

// Like `bundles.at`, but in C order a thread's planes lie far apart, and those of the next run
// follow them. So a warp that passes the end of one plane goes straight on in memory.
__device__ Bundle spread(const Bundles& bundles, const Planes& layout, Index run, Index seat) {
  if (layout.interleaved.value > 1) return bundles.at(run, seat);
  return {run, (bundles.planes + PLANES - 1) / PLANES, bundles.planes};
}
