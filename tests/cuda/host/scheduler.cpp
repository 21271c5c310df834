// Runs a grid one block at a time. A block's threads are fibers that yield at barriers.
#include <setjmp.h>
#include <ucontext.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "launch.h"
#include "runner.h"

Now now;

namespace {

using runner::Bits;

enum class State { NEW, READY, AT_WARP, AT_BLOCK, DONE };

struct Thread {
  jmp_buf start, resume;
  char* stack;
  State state;
  dim3 index;
  unsigned key;  // What those it waits for must agree on: a warp's mask, or a barrier's line.
  bool orders_memory;
  Bits offered, published;
  unsigned present;  // The lanes that took part in its last exchange.
};

Thread threads[MAX_THREADS];
jmp_buf scheduler, launcher;
dim3 grid, block, current_block;
int thread_count, votes;
void (*kernel)(void**);
void** arguments;
Fault* fault;
Bits random_state;

void fiber() {
  if (!_setjmp(threads[now.thread].start)) _longjmp(scheduler, 1);
  kernel(arguments);
  threads[now.thread].state = State::DONE;
  _longjmp(scheduler, 1);
}

// ucontext makes a system call at each switch, so it only gives the fiber its stack.
void create_fiber(int thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = threads[thread].stack = static_cast<char*>(malloc(STACK_SIZE));
  context.uc_stack.ss_size = STACK_SIZE;
  makecontext(&context, fiber, 0);
  now.thread = thread;
  if (!_setjmp(scheduler)) setcontext(&context);
}

void run_thread(int index) {
  Thread& thread = threads[index];
  now.thread = index;
  now.stack = reinterpret_cast<uintptr_t>(thread.stack);
  if (!_setjmp(scheduler)) _longjmp(thread.state == State::NEW ? thread.start : thread.resume, 1);
}

const Thread& wait(State state, unsigned key, Bits value, bool orders_memory) {
  Thread& thread = threads[now.thread];
  if (state == State::AT_WARP && !(key >> runner::lane() & 1)) {
    fail(nullptr, -1, "divergence: a lane is missing from its own mask");
  }
  thread.state = state;
  thread.key = key;
  thread.offered = value;
  thread.orders_memory = orders_memory;
  if (!_setjmp(thread.resume)) _longjmp(scheduler, 1);
  return threads[now.thread];
}

Thread* own_warp() { return threads + now.thread / WARP * WARP; }

// Releases the lanes named by one waiting lane's mask, if all that are alive have arrived.
bool release_lanes(int waiting) {
  const int first = waiting / WARP * WARP;
  const unsigned mask = threads[waiting].key;
  unsigned present = 0;
  for (int lane = 0; lane < WARP && first + lane < thread_count; ++lane) {
    const Thread& thread = threads[first + lane];
    if (!(mask >> lane & 1) || thread.state == State::DONE) continue;
    if (thread.state != State::AT_WARP || thread.key != mask) return false;
    present |= 1u << lane;
  }
  for (int lane = 0; lane < WARP; ++lane) {
    if (!(present >> lane & 1)) continue;
    Thread& thread = threads[first + lane];
    thread.state = State::READY;
    thread.published = thread.offered;
    thread.present = present;
  }
  if (threads[waiting].orders_memory) now.warp_barrier[first / WARP] = ++now.time;
  return true;
}

bool release_warps() {
  bool released = false;
  for (int i = 0; i < thread_count; ++i) {
    if (threads[i].state == State::AT_WARP) released |= release_lanes(i);
  }
  return released;
}

bool release_block() {
  const Thread* first = nullptr;
  votes = 0;
  for (Thread* thread = threads; thread < threads + thread_count; ++thread) {
    if (thread->state == State::DONE) continue;
    if (!first) first = thread;
    if (thread->state != State::AT_BLOCK || thread->key != first->key) {
      fail(nullptr, -1, "divergence: threads wait at different barriers or shuffles");
    }
    votes += thread->offered;
    thread->state = State::READY;
  }
  now.block_barrier = ++now.time;
  return first;
}

// Lists 0 to count - 1, shuffled if the launch has a seed.
template <class T>
void fill_order(T* order, T count) {
  for (T i = 0; i < count; ++i) {
    order[i] = i;
    if (!random_state) continue;
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    const T other = (random_state >> 33) % (i + 1);
    order[i] = order[other];
    order[other] = i;
  }
}

dim3 unflatten(Bits flat, dim3 size) {
  return {unsigned(flat % size.x), unsigned(flat / size.x % size.y),
          unsigned(flat / size.x / size.y)};
}

void run_block() {
  int order[MAX_THREADS];
  fill_order(order, thread_count);
  now.block_start = ++now.time;
  for (int i = 0; i < thread_count; ++i) threads[i].state = State::NEW;
  do {
    for (int i = 0; i < thread_count; ++i) {
      if (threads[order[i]].state <= State::READY) run_thread(order[i]);
    }
  } while (release_warps() || release_block());
}

}  // namespace

dim3 runner::thread_index() { return threads[now.thread].index; }
dim3 runner::block_index() { return current_block; }
dim3 runner::block_size() { return block; }
dim3 runner::grid_size() { return grid; }
int runner::lane() { return now.thread % WARP; }

int runner::sync_block(bool predicate, int line) {
  wait(State::AT_BLOCK, line, predicate, true);
  return votes;
}

void runner::sync_warp(unsigned mask) { wait(State::AT_WARP, mask, 0, true); }

unsigned runner::ballot(unsigned mask, bool predicate) {
  const unsigned present = wait(State::AT_WARP, mask, predicate, false).present;
  unsigned result = 0;
  for (int lane = 0; lane < WARP; ++lane) {
    if (present >> lane & 1) result |= own_warp()[lane].published << lane;
  }
  return result;
}

Bits runner::shuffle(unsigned mask, Bits value, int source_lane) {
  if (!(wait(State::AT_WARP, mask, value, false).present >> source_lane & 1)) {
    fail(nullptr, -1, "divergence: a shuffle reads lane %d, which took no part", source_lane);
  }
  return own_warp()[source_lane].published;
}

void fail(const void* instruction, int region, const char* format, ...) {
  char what[160];
  va_list values;
  va_start(values, format);
  vsnprintf(what, sizeof what, format, values);
  va_end(values);
  snprintf(fault->message, sizeof fault->message, "%s, in thread %d of block (%u, %u, %u)", what,
           now.thread, current_block.x, current_block.y, current_block.z);
  fault->region = region;
  fault->instruction = reinterpret_cast<uintptr_t>(instruction);
  _longjmp(launcher, 1);
}

// Leaves `report` untouched unless the kernel is at fault. A seed of 0 keeps the natural order.
extern "C" void launch(void (*entry)(void**), void** addresses, const dim3* sizes,
                       const Region* regions, int region_count, Bits seed, Fault* report) {
  kernel = entry;
  arguments = addresses;
  grid = sizes[0];
  block = sizes[1];
  random_state = seed;
  fault = report;
  thread_count = block.x * block.y * block.z;
  for (int i = 0; i < thread_count; ++i) {
    if (!threads[i].stack) create_fiber(i);
    threads[i].index = unflatten(i, block);
  }
  now = {};
  const Bits block_count = Bits(grid.x) * grid.y * grid.z;
  Bits* const order = new Bits[block_count];
  fill_order(order, block_count);
  watch_memory(regions, region_count);
  if (!_setjmp(launcher)) {
    for (Bits i = 0; i < block_count; ++i) {
      current_block = unflatten(order[i], grid);
      if (admit_block()) run_block();
    }
  }
  forget_memory();
  delete[] order;
}
