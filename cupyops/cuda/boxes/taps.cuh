// The table that averages read. A slot is one bin along one axis of one box, and its taps are the
// pixels that it covers, each with a weight.
//
// The table is (1 + taps, slots, 2) integer fields. Its first row has each slot's count of taps,
// and then each box's image. In the others, a weight is a float as wide as a field.

template <class Field>
struct Tap;
template <>
struct alignas(8) Tap<int> {
  int pixel;
  float weight;
};
template <>
struct alignas(16) Tap<long long> {
  long long pixel;
  double weight;
};
