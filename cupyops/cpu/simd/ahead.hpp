// Memory that a kernel will need next. The loops fetch it a little at a time while they compute, so
// that copies between tiles do not wait for it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cupyops {

class Ahead {
 public:
  // Forgets all memory, and says over how many multiply-adds to spread what is added next.
  void restart(double work) { next_ = count_ = 0, rate_ = due_ = 0, per_line_ = 1 / work; }

  bool pending() const { return next_ != count_; }
  bool full() const { return count_ == kMostRuns; }

  // Adds `count` runs of `length` elements, `pitch` apart, as far as there is room.
  template <class T>
  void add(const T* first, std::ptrdiff_t length, std::ptrdiff_t count, std::ptrdiff_t pitch) {
    if (length == pitch) length *= count, count = 1;
    for (std::ptrdiff_t i = 0; i < count && !full(); ++i) {
      const auto begin = reinterpret_cast<std::uintptr_t>(first + i * pitch);
      runs_[count_] = {begin / kLine, (begin + length * sizeof(T) + kLine - 1) / kLine};
      rate_ += per_line_ * std::ptrdiff_t(runs_[count_].stop - runs_[count_].line);
      ++count_;
    }
  }

  // Fetches the share that goes with this many multiply-adds.
  __attribute__((always_inline)) void fetch(std::ptrdiff_t work) {
    if (!pending()) return;
    due_ += work * rate_;
    const std::ptrdiff_t whole = due_;
    due_ -= whole;
    std::uintptr_t lines = whole;
    while (lines && pending()) {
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
  double per_line_, rate_, due_;
  Run runs_[kMostRuns];
};

}  // namespace cupyops
