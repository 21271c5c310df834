// Makes every loop after it tell the counter which iteration a thread is in.
#pragma once

namespace counter {

void enter_loop();
void next_iteration();
void leave_loop();

// Lives as long as its loop runs, however that is left.
struct Loop {
  constexpr Loop() {
    if (!__builtin_is_constant_evaluated()) enter_loop();
  }
  constexpr ~Loop() {
    if (!__builtin_is_constant_evaluated()) leave_loop();
  }
  static constexpr void next() {
    if (!__builtin_is_constant_evaluated()) next_iteration();
  }
};

}  // namespace counter

// Each is a prefix to a statement, and leaves any `else` after that to its own `if`.
// clang-format off
#define IN_LOOP if (counter::Loop loop_in_progress; false) {} else
#define IN_ITERATION if (counter::Loop::next(); false) {} else
#define for(...) IN_LOOP for (__VA_ARGS__) IN_ITERATION
#define while(...) IN_LOOP while (__VA_ARGS__) IN_ITERATION
#define do IN_LOOP do IN_ITERATION
// Python puts this after the `while` that ends a `do`, to keep the macro above from it.
#define OF_DO
// clang-format on
