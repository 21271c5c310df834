// The state of the one launch in progress, shared by the scheduler and the memory checks.
#pragma once

#include <cstdint>

constexpr int WARP = 32;
constexpr int MAX_THREADS = 1024;

enum class Space : int { INPUT, OUTPUT, SHARED, CONSTANT };

// Memory that the kernel may touch. Python fills these in.
struct Region {
  uintptr_t start, size;
  unsigned char* written;  // One flag per byte, or null if all of it holds values.
  Space space;
  int item_size;  // 0 if unknown
};

// Why a launch was stopped. Python reads this.
struct Fault {
  char message[256];
  int region;  // -1 for none
  uintptr_t instruction;
};

// A clock ticks at each new block and barrier, so two times tell whether a barrier lay between.
struct Now {
  int thread;
  uintptr_t stack;
  uint32_t time, block_start, block_barrier, warp_barrier[MAX_THREADS / WARP];
};

constexpr uintptr_t STACK_SIZE = 65536 + 320;  // The odd size spreads stacks over the cache.

extern Now now;

[[noreturn]] __attribute__((format(printf, 3, 4))) void fail(const void* instruction, int region,
                                                             const char* format, ...);

// From memory.cpp, which checks each access, or from counting/counter.cpp in its place.
void watch_memory(const Region* regions, int count);
bool admit_block();  // Called before each block, which runs only if it gives true.
void forget_memory();
