// A NumPy allocator whose fresh memory holds small integers, which read as subnormal numbers in
// float32 and in float64, and the x86 flag that arithmetic on such a number raises.
#include <Python.h>
#include <numpy/arrayobject.h>
#include <xmmintrin.h>

#include <algorithm>
#include <cstdlib>

namespace {

void* poisoned(void*, size_t bytes) {
  auto* words = static_cast<int*>(std::malloc(bytes));
  if (words) std::fill_n(words, bytes / sizeof(int), 1);
  return words;
}

PyDataMem_Handler handler = {
    "poison",
    1,
    {
        nullptr,
        poisoned,
        [](void*, size_t count, size_t size) { return std::calloc(count, size); },
        [](void*, void* memory, size_t bytes) { return std::realloc(memory, bytes); },
        [](void*, void* memory, size_t) { std::free(memory); },
    },
};

}  // namespace

// Calls a function under that allocator, and says whether this thread computed on the poison.
extern "C" PyObject* computes_on_poison(PyObject* function) {
  import_array();
  PyObject* capsule = PyCapsule_New(&handler, "mem_handler", nullptr);
  PyObject* usual = PyDataMem_SetHandler(capsule);
  _MM_SET_EXCEPTION_STATE(0);
  PyObject* result = PyObject_CallNoArgs(function);
  const bool computed = _MM_GET_EXCEPTION_STATE() & _MM_EXCEPT_DENORM;
  Py_XDECREF(PyDataMem_SetHandler(usual));
  Py_XDECREF(usual);
  Py_XDECREF(capsule);
  if (!result) return nullptr;
  Py_DECREF(result);
  return PyBool_FromLong(computed);
}
