// What a compiled kernel and the runner share. It includes nothing, to keep compiling quick.
#pragma once

struct dim3 {
  unsigned x, y, z;
};

namespace runner {

using Bits = unsigned long long;

// Each is constant for as long as one CUDA thread lives.
__attribute__((const)) dim3 thread_index();
__attribute__((const)) dim3 block_index();
__attribute__((const)) dim3 block_size();
__attribute__((const)) dim3 grid_size();
__attribute__((const)) int lane();

// Waits for the block, and counts the threads whose predicate holds.
int sync_block(bool predicate, int line);
void sync_warp(unsigned mask);
unsigned ballot(unsigned mask, bool predicate);
Bits shuffle(unsigned mask, Bits value, int source_lane);
void check_atomic(const void* address, int size);

// A lane offers the row that it has loaded, and gets its fragments.
void ldmatrix_x4(const unsigned (&row)[4], unsigned (&registers)[4]);
void mma_m16n8k16(const unsigned (&a)[4], const unsigned (&b)[2], float (&c)[4]);

__attribute__((const)) unsigned short half_bits(double value);
__attribute__((const)) float half_value(unsigned short bits);

}  // namespace runner
