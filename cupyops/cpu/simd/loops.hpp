// The vector inner loops as the Cython kernels see them: one table per instruction set and dtype.
// A loop knows only pointers, counts and pitches. Pitches count elements, not bytes.
// An `ahead` may be null.
#pragma once

#include <cstddef>

#include "ahead.hpp"

namespace cupyops {

using Index = std::ptrdiff_t;

// One term of a sum of products: where its two factors lie.
struct Step {
  Index a, b;
};

struct Steps {
  const Step* at;
  Index count;
};

struct Span {
  Index start, count;
};

// The array around a loop's source. Vector loads may stray past a row, but never past this.
struct Bounds {
  const void *begin, *end;
};

// A strided rectangle of a plane. Cells outside `valid_rows` and `valid_columns` read as zero.
struct Patch {
  Index rows, columns;
  Span valid_rows, valid_columns;
  Index origin, row_step, column_step;  // cell (i, j) is at origin + i * row_step + j * column_step
};

// A rectangle of outputs of one filter. Each step stands for `taps` terms, on consecutive rows.
struct Stencil {
  Index rows, columns;
  Index stride;  // between rows: 1 or 2
  Steps steps;
  Index taps, tap_pitch;
  Index x_pitch, y_pitch;
};

// Maximum and Argmax let NaN win. Argmax also writes indices, as integers of the values' width.
enum class Reduction { Sum, Maximum, Argmax };

// Consecutive pooling windows along one axis. Window i covers `spans[i]`, in steps of `dilation`.
struct Windows {
  Index count;
  const Span* spans;
  Index dilation;
  Index kernel, stride, first;  // unclipped, if the windows slide evenly; otherwise stride is 0
};

// One tap of a deformable convolution, for a run of output pixels. Axes are in array order.
struct Tap {
  Index rank, pixels;
  Index size[3];
  const int* position[3];   // of each pixel's window, readable up to a whole vector
  Index shift[3];           // of the tap within the window
  Index offset_pitch;       // between the offset's axes
  unsigned differentiated;  // one bit per axis
};

// The bins of one box, over a channels-last copy of part of the image.
struct Bins {
  Index count[3];
  const Span* spans[3];    // of pixels for a maximum, of weighted pixels for an average
  Index origin, pitch[3];  // pixel p of the image is pixel origin + dot(p, pitch) of the copy
  Index image_pitch[3];
  const void* ahead[2];  // null, or as much memory as the bins hold, to be fetched meanwhile
};

template <class T>
struct Loops {
  Index lanes;
  Index panel;  // the columns of the product's usual register tile

  // layout.hpp
  void (*transpose)(Index rows, Index columns, const T* from, Index from_pitch, T* to,
                    Index to_pitch);
  void (*interleave)(Index rows, Index columns, Index ways, const T* from, Index from_pitch,
                     Index way_pitch, T* to, Index to_pitch);
  void (*copy_patch)(const Patch& patch, Index planes, const T* from, Index from_pitch,
                     Bounds bounds, T* to, Index to_pitch);

  // product.hpp
  void (*product)(Index rows, Index columns, Steps steps, const T* a, Index a_pitch, const T* b,
                  T* c, Index c_pitch, const T* bias, bool accumulate, Ahead* ahead);
  void (*listed_product)(Steps rows, Index columns, Steps steps, const T* a, const T* b, T* c,
                         const T* bias, bool accumulate, Ahead* ahead);
  void (*dots)(Index rows, Index length, Steps steps, const T* a, Index a_pitch, const T* b, T* c,
               Index c_pitch, Ahead* ahead);

  // stencil.hpp
  void (*stencil)(const Stencil& s, const T* w, const T* x, T* y, T bias, bool accumulate,
                  Ahead* ahead);

  // depthwise.hpp
  void (*lanewise_product)(Index rows, Index columns, Index stride, Steps steps, const T* a,
                           const T* b, Index b_pitch, const T* bias, T* c, Index c_pitch,
                           Index c_step, Ahead* ahead);
  void (*lanewise_dots)(Index rows, Index columns, Index stride, Steps steps, const T* a,
                        const T* b, Index b_pitch, T* c, Ahead* ahead);

  // magnitudes.hpp
  void (*add_magnitudes)(Index rows, Index columns, const T* x, Index pitch, T* sums);
  void (*largest_magnitudes)(Index rows, Index columns, const T* x, Index pitch, T* largest);

  // winograd.hpp
  void (*transform_filters)(Index channels, const T* from, Index tap_pitch, T* to,
                            Index point_pitch);
  void (*transform_inputs)(Index tiles, Index channels, const T* from, Index pixel_pitch, T* to,
                           Index tile_pitch, Index point_pitch);
  void (*transform_outputs)(Index tiles, Index channels, const T* from, Index tile_pitch,
                            Index point_pitch, const T* bias, T* to);

  // pooling.hpp
  void (*pool_columns)(Reduction reduction, const Windows& windows, Index rows, Index width,
                       const T* from, Index pitch, Bounds bounds, Index first_index,
                       Index index_pitch, T* to, T* to_index, Index to_pitch);
  void (*pool_rows)(Reduction reduction, const Windows& windows, Index width, const T* from,
                    const T* from_index, Index from_pitch, T* to, T* to_index, Index to_pitch);

  // deformable.hpp
  void (*sample)(const Tap& tap, Index width, const T* offset, const T* mask, const T* x,
                 T* samples, Index pitch);
  void (*sample_grads)(const Tap& tap, Index width, const T* offset, const T* mask, const T* x,
                       const T* gsamples, Index pitch, T* gx, T* goffset, T* gmask);

  // overlap.hpp
  void (*ious)(Index rank, const T* box, T size, const T* others, Index pitch, Index count, T* to);
  bool (*any_iou_above)(Index rank, const T* box, T size, const T* others, Index pitch, Index count,
                        T threshold);

  // bins.hpp
  void (*bin_maxima)(const Bins& bins, Index width, const T* x, T* y, T* argmax);
  void (*bin_averages)(const Bins& bins, Index width, const Index* pixels, const T* weights,
                       const T* x, T* y);
  void (*spread_bins)(const Bins& bins, Index width, const Index* pixels, const T* weights,
                      const T* gy, T* gx);
};

struct LoopTable {
  Loops<float> float32;
  Loops<double> float64;
};

}  // namespace cupyops
