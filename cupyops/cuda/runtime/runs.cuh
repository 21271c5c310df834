// Reading and writing memory in runs.

// Neighbouring elements, moved by one instruction. They must start on a multiple of their size.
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
