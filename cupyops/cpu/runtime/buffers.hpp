// A cache of freed buffers. The system's allocator hands large ones back to the kernel, and the
// page faults of fresh memory cost more than most elementwise kernels do.
#pragma once

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <thread>

namespace cupyops::buffers {

using std::size_t;

#if defined(__SANITIZE_ADDRESS__)
#define SANITIZED true
#elif defined(__has_feature)
#define SANITIZED __has_feature(address_sanitizer)
#else
#define SANITIZED false
#endif

// The sanitizer must see each array's true end, and each use after a free.
constexpr bool kEnabled = !SANITIZED;

constexpr size_t kSmallest = 32 << 10;  // the system's allocator recycles smaller ones well
constexpr size_t kHeader = 64;          // holds the capacity, and keeps the data on a cache line
constexpr size_t kHugePagesFrom = 4 << 20;
constexpr size_t kAllowance = 32 << 20;  // may lie idle however little is in use, and for ever
constexpr int kSlots = 1024;

struct Idle {
  char* data;
  size_t capacity;
  bool stale;  // whether a sweep has seen it already
};

// Nothing here has a destructor, since arrays and the sweeper may outlive the program's exit.
inline pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
inline Idle idle[kSlots];  // in the order in which they were freed
inline int idle_count;
inline size_t idle_bytes, used_bytes, recent_peak, most_idle_bytes;
inline bool huge_pages, sweeping;
inline std::atomic<double> sweep_seconds;

struct Lock {
  Lock() { pthread_mutex_lock(&mutex); }
  ~Lock() { pthread_mutex_unlock(&mutex); }
};

inline size_t& capacity_of(void* data) {
  return *reinterpret_cast<size_t*>(static_cast<char*>(data) - kHeader);
}

// Rounds up by at most an eighth, so that arrays of slowly growing sizes can share a buffer.
inline size_t capacity_for(size_t bytes) {
  if (bytes < kSmallest || bytes > most_idle_bytes) return bytes;
  const size_t step = size_t{1} << (60 - __builtin_clzll(bytes));
  return (bytes + step - 1) / step * step;
}

inline char* remove_idle(int slot) {
  char* data = idle[slot].data;
  idle_bytes -= idle[slot].capacity;
  std::copy(idle + slot + 1, idle + idle_count--, idle + slot);
  return data;
}

inline void release_oldest() { std::free(remove_idle(0) - kHeader); }

inline void release_down_to(size_t bytes) {
  while (idle_bytes > bytes) release_oldest();
}

// Of the tightest fits, finds the one freed last, which is the likeliest to be in cache still.
inline int best_slot(size_t capacity) {
  int best = -1;
  size_t too_large = capacity + capacity / 2 + 1;
  for (int slot = idle_count - 1; slot >= 0 && too_large > capacity; --slot) {
    const size_t found = idle[slot].capacity;
    if (found >= capacity && found < too_large) best = slot, too_large = found;
  }
  return best;
}

inline char* fresh(size_t capacity) {
  void* block;
  if (posix_memalign(&block, kHeader, kHeader + capacity)) return nullptr;
  char* data = static_cast<char*>(block) + kHeader;
  capacity_of(data) = capacity;
#ifdef MADV_HUGEPAGE
  if (huge_pages && capacity >= kHugePagesFrom) {
    const size_t gap = -reinterpret_cast<std::uintptr_t>(data) % sysconf(_SC_PAGESIZE);
    madvise(data + gap, capacity - gap, MADV_HUGEPAGE);
  }
#endif
  return data;
}

// Releases what has lain idle for a whole period, and ends once the rest is within the allowance.
inline void* sweep(void*) {
  while (true) {
    std::this_thread::sleep_for(std::chrono::duration<double>(sweep_seconds));
    const Lock lock;
    while (idle_count && idle[0].stale) release_oldest();
    for (int slot = 0; slot < idle_count; ++slot) idle[slot].stale = true;
    recent_peak = std::min(recent_peak, used_bytes + idle_bytes);
    if (idle_bytes <= kAllowance) {
      sweeping = false;
      return nullptr;
    }
  }
}

inline void start_sweeping() {
  pthread_t thread;
  sweeping = pthread_create(&thread, nullptr, sweep, nullptr) == 0;
  if (sweeping) {
    pthread_detach(thread);
  } else {
    release_down_to(kAllowance);
  }
}

// The next four are NumPy's allocator interface.

inline void* allocate(void*, size_t bytes) {
  const Lock lock;
  const size_t capacity = capacity_for(bytes);
  const int slot = best_slot(capacity);
  char* data = slot >= 0 ? remove_idle(slot) : fresh(capacity);
  if (!data) {
    release_down_to(0);
    if (!(data = fresh(bytes))) return nullptr;
  }
  used_bytes += capacity_of(data);
  recent_peak = std::max(recent_peak, used_bytes);
  // A network's stages need buffers of different sizes, so it takes more than its peak to serve it.
  release_down_to(2 * recent_peak + kAllowance - used_bytes);
  return data;
}

inline void deallocate(void*, void* data, size_t) {
  if (!data) return;
  const Lock lock;
  const size_t capacity = capacity_of(data);
  used_bytes -= capacity;
  if (capacity < kSmallest || capacity > most_idle_bytes) {
    return std::free(static_cast<char*>(data) - kHeader);
  }
  release_down_to(most_idle_bytes - capacity);
  if (idle_count == kSlots) release_oldest();
  idle[idle_count++] = {static_cast<char*>(data), capacity, false};
  idle_bytes += capacity;
  if (idle_bytes > kAllowance && !sweeping) start_sweeping();
}

inline void* allocate_zeros(void*, size_t count, size_t size) {
  void* data = allocate(nullptr, count * size);
  return data ? std::memset(data, 0, count * size) : nullptr;
}

inline void* reallocate(void*, void* old, size_t bytes) {
  void* data = allocate(nullptr, bytes);
  if (data && old) {
    std::memcpy(data, old, std::min(bytes, capacity_of(old)));
    deallocate(nullptr, old, 0);
  }
  return data;
}

inline void configure(size_t most_bytes, double seconds, bool use_huge_pages) {
  const Lock lock;
  most_idle_bytes = most_bytes, sweep_seconds = seconds, huge_pages = use_huge_pages;
  release_down_to(most_bytes);
}

inline size_t count_idle_bytes() {
  const Lock lock;
  return idle_bytes;
}

// A child has no sweeper, and would have to copy each page of an idle buffer to use it.
inline void prepare_for_forks() {
  pthread_atfork([] { pthread_mutex_lock(&mutex); }, [] { pthread_mutex_unlock(&mutex); },
                 [] {
                   sweeping = false;
                   release_down_to(0);
                   pthread_mutex_unlock(&mutex);
                 });
}

}  // namespace cupyops::buffers
