// One instruction set's loops, as a Python module of its own, so that the linker can never hand
// one set's code to another. setup.py defines INSTRUCTION_SET and VECTOR_BYTES.
#include <Python.h>

#include "arrays/loops.hpp"
#include "boxes/loops.hpp"
#include "convolution/loops.hpp"
#include "deformable/loops.hpp"
#include "elementwise/loops.hpp"
#include "normalization/loops.hpp"
#include "pooling/loops.hpp"
#include "resizing/loops.hpp"
#include "sampling/loops.hpp"

namespace {

template <class Table>
bool add_table(PyObject* module, const char* name) {
  static Table table;
  PyObject* capsule = PyCapsule_New(&table, "cupyops.loops", nullptr);
  const bool added = PyModule_AddObjectRef(module, name, capsule) == 0;
  Py_XDECREF(capsule);
  return added;
}

}  // namespace

#define ADD_TABLES(Table)                                        \
  (add_table<cupyops::Table<float>>(module, #Table "<float>") && \
   add_table<cupyops::Table<double>>(module, #Table "<double>"))
#define JOIN_TOKENS(a, b) a##b
#define JOIN(a, b) JOIN_TOKENS(a, b)

PyMODINIT_FUNC JOIN(PyInit_, INSTRUCTION_SET)() {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "loops", nullptr, -1};
  PyObject* module = PyModule_Create(&definition);
  const bool complete = module && ADD_TABLES(Loops) && ADD_TABLES(PoolingLoops) &&
                        ADD_TABLES(ConvolutionLoops) && ADD_TABLES(DeformableLoops) &&
                        ADD_TABLES(BoxLoops) && ADD_TABLES(NormalizationLoops) &&
                        ADD_TABLES(ArrayLoops) && ADD_TABLES(ElementwiseLoops) &&
                        ADD_TABLES(ResizingLoops) && ADD_TABLES(SamplingLoops);
  if (!complete) Py_CLEAR(module);
  return module;
}
