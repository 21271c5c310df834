// Memory that a kernel will need next. The loops fetch it a little at a time while they compute, so
// that copies between tiles do not wait for it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cupyops {

class Ahead {
 public:
  // Forgets all memory, and says over how many multiply-adds to spread what is added next.
  void restart(double work) { next_ = count_ = lines_ = 0, work_ = work, due_ = 0; }

  bool full() const { return count_ == kMostRuns; }

  // Adds `count` runs of `length` elements, `pitch` apart, as far as there is room.
  template <class T>
  void add(const T* first, std::ptrdiff_t length, std::ptrdiff_t count, std::ptrdiff_t pitch) {
    if (length == pitch) length *= count, count = 1;
    for (std::ptrdiff_t i = 0; i < count && !full(); ++i) {
      const auto begin = reinterpret_cast<std::uintptr_t>(first + i * pitch);
      runs_[count_] = {begin / kLine, (begin + length * sizeof(T) + kLine - 1) / kLine};
      lines_ += runs_[count_].stop - runs_[count_].line;
      ++count_;
    }
  }

  // Fetches the share that goes with this many multiply-adds.
  __attribute__((always_inline)) void fetch(std::ptrdiff_t work) {
    if (next_ == count_) return;
    due_ += work * (lines_ / work_);
    std::uintptr_t lines = due_;
    due_ -= lines;
    while (lines && next_ != count_) {
      Run& run = runs_[next_];
      const std::uintptr_t stop = run.line + lines < run.stop ? run.line + lines : run.stop;
      for (std::uintptr_t line = run.line; line < stop; ++line) {
        __builtin_prefetch(reinterpret_cast<const void*>(line * kLine), 0, 2);
      }
      lines -= stop - run.line;
      run.line = stop;
      next_ += stop == run.stop;
    }
  }

 private:
  static constexpr std::uintptr_t kLine = 64;
  static constexpr int kMostRuns = 768;
  struct Run {
    std::uintptr_t line, stop;
  };
  int next_, count_;
  double lines_, work_, due_;
  Run runs_[kMostRuns];
};

}  // namespace cupyops
