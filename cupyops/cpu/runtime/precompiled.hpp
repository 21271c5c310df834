// What nearly every Cython module includes. The build compiles it once for all of them.
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <numpy/arrayobject.h>
#include <numpy/ufuncobject.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <complex>
#include <ios>
#include <mutex>
#include <stdexcept>
#include <vector>
