// Checks each access. Kernels are compiled for ThreadSanitizer, but call these hooks in its place.
#include <cstdlib>
#include <cstring>

#include "launch.h"
#include "runner.h"

namespace {

constexpr uintptr_t MAX_SHARED_BYTES = 48 * 1024;
constexpr int MAX_REGIONS = 256;

enum Access { READ, WRITE, ATOMIC };
const char* const ACCESS_NAMES[] = {"read", "write", "atomic update"};

// The threads from `first` to `last` hold all that made one kind of access, the latest at `time`.
struct Stamp {
  uint32_t time;
  uint16_t first, last;
};

struct History {
  Stamp (*items)[3];
  int shift;  // log2 of the bytes in an item
};

const Region* regions;
int region_count;
History histories[MAX_REGIONS];
uintptr_t shared_bytes;

bool happened_before(const Stamp& stamp, Space space) {
  if (stamp.time < now.block_start) return stamp.time == 0 || space == Space::SHARED;
  if (stamp.time < now.block_barrier) return true;
  if (stamp.first == now.thread && stamp.last == now.thread) return true;
  const int warp = now.thread / WARP;
  return stamp.first / WARP == warp && stamp.last / WARP == warp &&
         stamp.time < now.warp_barrier[warp];
}

void record(Stamp& stamp, Space space) {
  const uint16_t thread = now.thread;
  if (happened_before(stamp, space)) {
    stamp = {now.time, thread, thread};
  } else if (stamp.time >= now.block_start) {  // Another block's access races with all that follow.
    stamp = {now.time, thread < stamp.first ? thread : stamp.first,
             thread > stamp.last ? thread : stamp.last};
  }
}

History& history_of(int index, uintptr_t access_size, const void* caller) {
  History& history = histories[index];
  if (history.items) return history;
  const Region& region = regions[index];
  // A shared variable's type is unknown, so its first access stands for it.
  history.shift = __builtin_ctz(region.item_size ? region.item_size : access_size | 4);
  history.items =
      static_cast<Stamp(*)[3]>(calloc((region.size >> history.shift) + 1, sizeof *history.items));
  if (region.space == Space::SHARED && (shared_bytes += region.size) > MAX_SHARED_BYTES) {
    fail(caller, index, "shared memory: %zu bytes exceed the limit", shared_bytes);
  }
  return history;
}

void check_races(int index, uintptr_t offset, uintptr_t size, Access access, const void* caller) {
  const Space space = regions[index].space;
  const History& history = history_of(index, size, caller);
  const uintptr_t last = (offset + size - 1) >> history.shift;
  for (uintptr_t item = offset >> history.shift; item <= last; ++item) {
    Stamp* const stamps = history.items[item];
    for (int other = READ; other <= ATOMIC; ++other) {
      if ((other != access || access == WRITE) && !happened_before(stamps[other], space)) {
        fail(caller, index, "race: %s after another thread's %s at byte %zu", ACCESS_NAMES[access],
             ACCESS_NAMES[other], offset);
      }
    }
    if (space == Space::SHARED && access != WRITE && stamps[WRITE].time < now.block_start) {
      fail(caller, index, "unwritten: %s at byte %zu", ACCESS_NAMES[access], offset);
    }
    record(stamps[access], space);
  }
}

inline void check(const void* pointer, uintptr_t size, Access access, const void* caller) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(pointer);
  if (address - now.stack < STACK_SIZE) return;
  int index = 0;
  while (index < region_count && address - regions[index].start >= regions[index].size) ++index;
  if (index == region_count || address + size > regions[index].start + regions[index].size) {
    fail(caller, -1, "out of bounds: %s of %zu bytes", ACCESS_NAMES[access], size);
  }
  const Region& region = regions[index];
  const uintptr_t offset = address - region.start;
  if (region.written) {
    if (access == WRITE) {
      memset(region.written + offset, 1, size);
    } else if (memchr(region.written + offset, 0, size)) {
      fail(caller, index, "unwritten: %s at byte %zu", ACCESS_NAMES[access], offset);
    }
  }
  if (region.space == Space::OUTPUT || region.space == Space::SHARED) {
    check_races(index, offset, size, access, caller);
  } else if (access != READ) {
    fail(caller, index, "read-only: %s at byte %zu", ACCESS_NAMES[access], offset);
  }
}

}  // namespace

void watch_memory(const Region* watched, int count) {
  if (count > MAX_REGIONS) abort();
  regions = watched;
  region_count = count;
  shared_bytes = 0;
}

bool admit_block() { return true; }

void forget_memory() {
  for (int i = 0; i < region_count; ++i) {
    free(histories[i].items);
    histories[i] = {};
  }
}

#define CALLER __builtin_return_address(0)

void runner::check_atomic(const void* address, int size) {
  if (reinterpret_cast<uintptr_t>(address) % size) fail(CALLER, -1, "misaligned atomic update");
  check(address, size, ATOMIC, CALLER);
}

#define HOOKS(size)                                                             \
  void __tsan_read##size(void* address) { check(address, size, READ, CALLER); } \
  void __tsan_write##size(void* address) { check(address, size, WRITE, CALLER); }

extern "C" {
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)
void __tsan_read_range(void* address, long size) { check(address, size, READ, CALLER); }
void __tsan_write_range(void* address, long size) { check(address, size, WRITE, CALLER); }
void __tsan_init() {}
}
