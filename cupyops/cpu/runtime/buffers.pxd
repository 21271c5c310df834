from numpy cimport ndarray, npy_intp


cdef ndarray new_array(int ndim, const npy_intp* shape, int dtype, const int* order)
