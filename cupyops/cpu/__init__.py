"""The CPU back end: Cython and OpenMP."""
