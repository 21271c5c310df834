// One instruction set's loops, as a Python module of its own, so that the linker can never hand
// one set's code to another. setup.py defines INSTRUCTION_SET and VECTOR_BYTES.
#include <Python.h>

#include "bins.hpp"
#include "deformable/sampling.hpp"
#include "convolution/depthwise.hpp"
#include "layout.hpp"
#include "convolution/magnitudes.hpp"
#include "boxes/overlap.hpp"
#include "pooling/reducing.hpp"
#include "product.hpp"
#include "convolution/stencil.hpp"
#include "convolution/winograd.hpp"

namespace cupyops {

template <class T>
constexpr Loops<T> make_loops() {
  Loops<T> loops = {};
  loops.lanes = kLanes<T>;
  loops.panel = tile_vectors(6) * kLanes<T>;
  loops.transpose = transpose<T>;
  loops.interleave = interleave<T>;
  loops.copy_patch = copy_patch<T>;
  loops.product = product<T>;
  loops.listed_product = listed_product<T>;
  loops.dots = dots<T>;
  loops.stencil = stencil<T>;
  loops.lanewise_product = lanewise_product<T>;
  loops.lanewise_dots = lanewise_dots<T>;
  loops.add_magnitudes = add_magnitudes<T>;
  loops.largest_magnitudes = largest_magnitudes<T>;
  loops.transform_filters = transform_filters<T>;
  loops.transform_inputs = transform_inputs<T>;
  loops.transform_outputs = transform_outputs<T>;
  loops.pool_columns = pool_columns<T>;
  loops.pool_rows = pool_rows<T>;
  loops.sample = sample<T>;
  loops.sample_grads = sample_grads<T>;
  loops.ious = ious<T>;
  loops.any_iou_above = any_iou_above<T>;
  loops.bin_maxima = bin_maxima<T>;
  loops.bin_averages = bin_averages<T>;
  loops.spread_bins = spread_bins<T>;
  return loops;
}

LoopTable table = {make_loops<float>(), make_loops<double>()};

}  // namespace cupyops

#define JOIN_TOKENS(a, b) a##b
#define JOIN(a, b) JOIN_TOKENS(a, b)

PyMODINIT_FUNC JOIN(PyInit_, INSTRUCTION_SET)() {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "loops", nullptr, -1};
  PyObject* module = PyModule_Create(&definition);
  if (!module) return nullptr;
  PyObject* capsule = PyCapsule_New(&cupyops::table, "cupyops.loops", nullptr);
  if (PyModule_AddObjectRef(module, "table", capsule) < 0) Py_CLEAR(module);
  Py_XDECREF(capsule);
  return module;
}
