// Lets Python read a kernel's signature, and call it with CUDA's array of argument addresses.
#pragma once

struct __half;

namespace runner {

// A parameter, or what it points to. Kinds are NumPy's, with 'i' for every integer.
struct Parameter {
  int is_pointer, is_const, kind, size;
};

template <class T>
constexpr int kind = __is_class(T) ? 'V' : 'i';
template <>
constexpr int kind<__half> = 'f';
template <>
constexpr int kind<float> = 'f';
template <>
constexpr int kind<double> = 'f';

template <class T>
constexpr Parameter parameter{false, true, kind<T>, sizeof(T)};
template <class T>
constexpr Parameter parameter<T*>{true, false, kind<T>, sizeof(T)};
template <class T>
constexpr Parameter parameter<const T*>{true, true, kind<T>, sizeof(T)};

struct Entry {
  void (*call)(void**);
  int max_threads, count;
  Parameter parameters[32];
};

template <int... Positions>
struct Sequence {};

template <class... Arguments, int... Positions>
UNCHECKED void call(void (*kernel)(Arguments...), void** addresses, Sequence<Positions...>) {
  kernel(*static_cast<Arguments*>(addresses[Positions])...);
}

template <auto kernel, int count>
UNCHECKED void call(void** addresses) {
  call(kernel, addresses, Sequence<__integer_pack(count)...>{});
}

// The last two parameters are those of __launch_bounds__. Without them a thread may take 255
// registers, and only 256 such threads fit on a multiprocessor.
template <auto kernel, class... Arguments>
constexpr Entry entry(void (*)(Arguments...), int max_threads = 256, int = 0) {
  constexpr int count = sizeof...(Arguments);
  return {call<kernel, count>, max_threads, count, {parameter<Arguments>...}};
}

}  // namespace runner
