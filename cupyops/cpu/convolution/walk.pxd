from libcpp.vector cimport vector
from numpy cimport ndarray

from cupyops.cpu.convolution.blocks cimport Block, BlockSize
from cupyops.cpu.convolution.dimensions cimport Dimensions
from cupyops.cpu.convolution.fetching cimport Stream
from cupyops.cpu.convolution.images cimport Target
from cupyops.cpu.convolution.phases cimport Phase
from cupyops.cpu.runtime.team cimport Scratch, Team
from cupyops.cpu.simd.loops cimport Ahead, Bounds


cdef struct Buffers:
    # Where a thread lays out a block's inputs, and its weights and outputs or their gradients.
    # A method allocates those that it uses.
    Scratch patch, weights, outputs


cdef struct Forward:
    bint is_double
    Buffers* buffers
    Bounds x
    const void* w
    Target target


cdef struct WeightGrad:
    bint is_double
    Buffers* buffers
    Bounds x
    const void* gy
    void* partials


cdef class TiledPlan:
    cdef readonly object layouts, form
    cdef Dimensions dims
    cdef list tables
    cdef vector[Phase] phases

    cdef void correlate(
        self, Team team, BlockSize size, Buffers* buffers, ndarray x, ndarray w, Target target,
        ndarray y,
    ) except *
    cdef void sum_weights(
        self, Team team, BlockSize size, Buffers* buffers, ndarray x, ndarray gy, ndarray gw
    ) except *
    cdef void fetch_weights(self, Ahead* ahead, Stream w, Block* block) noexcept nogil
    cdef void correlate_block(self, Forward* call, Block* block, Ahead* ahead) noexcept nogil
    cdef void sum_weight_block(self, WeightGrad* call, Block* block, Ahead* ahead) noexcept nogil
