// Kernels that read or write at data-dependent positions work on channels-last copies. The threads
// along a block's x axis form a team that shares one position and splits its channels, so each
// access covers whole sectors wherever the positions fall.

// Neighbouring channels, moved by one instruction.
template <class Element, int COUNT>
struct alignas(sizeof(Element) * COUNT) Channels {
  Element values[COUNT];
};

template <int COUNT, class Element>
__device__ Channels<Element, COUNT> load_channels(const Element* first) {
  return *reinterpret_cast<const Channels<Element, COUNT>*>(first);
}

template <int COUNT, class Element>
__device__ void store_channels(Element* first, const Channels<Element, COUNT>& channels) {
  *reinterpret_cast<Channels<Element, COUNT>*>(first) = channels;
}
