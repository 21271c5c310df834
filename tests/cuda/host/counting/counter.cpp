// Counts what the accesses of a sample of blocks would cost a GPU. It takes memory.cpp's place.
//
// Threads run one after another here, so a warp's requests must be put together again. Lanes share
// a request if they reach the same instruction through the same calls, and in the same iteration of
// every loop around it. A lane that skips an access, or leaves a loop early, so stays in step.
#include <unordered_map>
#include <vector>

#include "counting/costs.h"
#include "launch.h"
#include "runner.h"

namespace {

using Hash = uint64_t;

constexpr int MAX_CALLS = 16, MAX_LOOPS = 32;

enum Access : int { LOAD, STORE, ATOMIC };

// An instruction, as reached through one chain of calls. Python reads these.
struct Site {
  uintptr_t calls[MAX_CALLS];  // return addresses, innermost first
  Access access;
  int region, width;
  uint64_t requests, lanes, spent, fewest;
  Hash digest;  // of which thread touched which offset
};

// Which blocks to count. Python fills in the first three, and reads the rest.
struct Sample {
  uint64_t most_blocks, most_accesses;
  bool runs_the_rest;
  uint64_t blocks, site_count;
  const Site* sites;
};

// What the lanes of a warp did at one site at one time. A struct may take several requests.
struct Copy {
  int site, size;
  Request request;  // Its width is the most that the compiler's hook allows.
};

// A function's record on the stack.
struct Frame {
  const Frame* caller;
  uintptr_t return_address;
};

struct Loops {
  int depth;
  uint32_t iterations[MAX_LOOPS];
};

Sample* sample;
bool is_counting;
uint64_t accesses;
const Region *watched, *watched_end, *code;
Loops loops[MAX_THREADS];
std::vector<Site> sites;
std::vector<Copy> copies;
std::unordered_map<Hash, int> site_numbers, copy_numbers;

// The addend keeps zero from mapping to itself, which would confuse lists of small numbers.
Hash mixed(Hash hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15 + 0x2545f4914f6cdd1d;
  hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
  return hash ^ hash >> 32;
}

bool holds(const Region& region, uintptr_t address) { return address - region.start < region.size; }

// Lanes that point into different arrays still share a site, which is named after the first.
int site_of(const Frame* frame, Access access, int region) {
  uintptr_t calls[MAX_CALLS] = {};
  Hash hash = mixed(access, watched[region].space == Space::SHARED);
  for (int i = 0; i < MAX_CALLS && holds(*code, frame->return_address); ++i) {
    hash = mixed(hash, calls[i] = frame->return_address);
    frame = frame->caller;
  }
  const auto [found, is_new] = site_numbers.try_emplace(hash, sites.size());
  if (is_new) {
    sites.push_back({{}, access, region});
    std::copy(calls, calls + MAX_CALLS, sites.back().calls);
  }
  return found->second;
}

// The copy that this thread now joins. In a loop that loops.h did not see, that is its next one.
Copy& copy_at(int site, int size, int width) {
  const Loops& own = loops[now.thread];
  Hash hash = mixed(mixed(1, site), now.thread / WARP);
  for (int i = 0; i < own.depth; ++i) hash = mixed(hash, own.iterations[i]);
  for (;; hash = mixed(hash, -1)) {
    const auto [found, is_new] = copy_numbers.try_emplace(hash, copies.size());
    if (is_new) copies.push_back({site, size, {0, width}});
    Copy& copy = copies[found->second];
    if (!(copy.request.lanes >> now.thread % WARP & 1)) return copy;
  }
}

// `is_whole` if the compiler says that the address is aligned as a number of that size would be.
void record_access(uintptr_t address, int size, bool is_whole, Access access, const Frame* frame) {
  const Region* region = watched;
  while (region < watched_end && !holds(*region, address)) ++region;
  if (region == watched_end) {
    fail(reinterpret_cast<void*>(frame->return_address), -1, "out of bounds: %d bytes", size);
  }
  if (region->space == Space::CONSTANT) return;
  const int site = site_of(frame, access, region - watched);
  // A small struct that is not whole goes by its members. Of a large one the hook says nothing,
  // so it is taken to be as well aligned as its size and its addresses allow.
  const int member = std::min({region->item_size ? region->item_size : 4, 4, size / 2});
  Copy& copy = copy_at(site, size, is_whole ? size : size > WIDEST_ACCESS ? WIDEST_ACCESS : member);
  const uintptr_t bits = copy.request.width | size | address;
  copy.request.width = bits & -bits;
  copy.request.lanes |= 1u << now.thread % WARP;
  copy.request.addresses[now.thread % WARP] = address;
  sites[site].digest += mixed(mixed(mixed(1, sample->blocks), now.thread), address - region->start);
  ++accesses;
}

inline void note(const void* pointer, int size, bool is_whole, Access access, const Frame* frame) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(pointer);
  if (!is_counting || address - now.stack < STACK_SIZE) return;
  const Frame own = *frame;  // A tail call would write over the hook's record.
  record_access(address, size, is_whole, access, &own);
}

void tally_block() {
  for (auto& [number, size, request] : copies) {
    Site& site = sites[number];
    const bool is_shared = watched[site.region].space == Space::SHARED;
    site.width = request.width;
    for (int moved = 0; moved < size; moved += request.width) {
      const Cost cost = is_shared ? wavefronts(request) : sectors(request);
      site.requests += 1;
      site.lanes += __builtin_popcount(request.lanes);
      site.spent += cost.spent;
      site.fewest += cost.fewest;
      for (uintptr_t& address : request.addresses) address += request.width;
    }
  }
  copies.clear();
  copy_numbers.clear();
}

}  // namespace

extern "C" void take_sample(Sample* next) { sample = next; }

void watch_memory(const Region* regions, int count) {
  watched = regions;
  watched_end = regions + count;
  code = std::find_if(watched, watched_end, [](auto& r) { return r.space == Space::CONSTANT; });
  accesses = 0;
  sites.clear();
  site_numbers.clear();
  for (Loops& own : loops) own.depth = 0;
}

bool admit_block() {
  if (!copies.empty()) tally_block();
  is_counting = sample->blocks < sample->most_blocks && accesses < sample->most_accesses;
  sample->blocks += is_counting;
  return is_counting || sample->runs_the_rest;
}

void forget_memory() {
  tally_block();
  sample->sites = sites.data();
  sample->site_count = sites.size();
}

namespace counter {

void enter_loop() {
  if (!is_counting) return;
  Loops& own = loops[now.thread];
  if (own.depth == MAX_LOOPS) fail(nullptr, -1, "loops nest more than %d deep", MAX_LOOPS);
  own.iterations[own.depth++] = 0;
}

void next_iteration() {
  if (is_counting) ++loops[now.thread].iterations[loops[now.thread].depth - 1];
}

void leave_loop() {
  if (is_counting) --loops[now.thread].depth;
}

}  // namespace counter

#define NOTE(...) note(address, __VA_ARGS__, static_cast<Frame*>(__builtin_frame_address(0)))

void runner::check_atomic(const void* address, int size) { NOTE(size, true, ATOMIC); }

#define HOOKS(size)                                                 \
  void __tsan_read##size(void* address) { NOTE(size, true, LOAD); } \
  void __tsan_write##size(void* address) { NOTE(size, true, STORE); }

extern "C" {
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)
void __tsan_read_range(void* address, long size) { NOTE(size, false, LOAD); }
void __tsan_write_range(void* address, long size) { NOTE(size, false, STORE); }
void __tsan_init() {}
}
