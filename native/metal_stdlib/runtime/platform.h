// These headers include none of C++'s: NVRTC has none, and they would triple a small shader's compile time.
#pragma once

#include "abi.h"

// `msl` is a shader's global namespace, which keeps CUDA's own float4 and exp out of sight. The unnamed namespace lets
// the compiler drop all that a kernel does not use.
#define _MB_NAMESPACE(name) \
  namespace {               \
  namespace msl::name {
#define _MB_END \
  }             \
  }

#ifdef __CUDACC__
#define _MB_INLINE __forceinline__
#define _MB_ON_GPU(...) __VA_ARGS__
#define _MB_SHARED __shared__
#define _MB_UNROLL _Pragma("unroll")
#define _MB_EACH_LANE _Pragma("unroll")
#define _MB_INDEPENDENT
#else
#define _MB_INLINE __attribute__((always_inline)) inline
#define _MB_ON_GPU(...)
// A core runs one threadgroup at a time.
#define _MB_SHARED static thread_local
#define _MB_UNROLL
#define _MB_EACH_LANE _Pragma("GCC unroll 16")
// No round of the loop reads what another writes. Unless it is told, GCC tests for that, and gives up past ten arrays.
#ifdef __clang__
#define _MB_INDEPENDENT
#else
#define _MB_INDEPENDENT _Pragma("GCC ivdep")
#endif
#endif

#ifdef __CUDACC_RTC__
#define __typeof__(...) _mb::Bare<decltype(__VA_ARGS__)>
#endif

// Every use of a thread-local variable goes through this. Clang for x86 takes the C library's search for one to spare
// the registers of AVX-512, which it does not, so that search must lie behind a real call. The call also hides the
// variable's alignment, which macOS does not honour past 16 bytes.
#if defined(__clang__) && !defined(__CUDACC__)
#define _MB_OF_THIS_CORE(variable)    \
  (*[]() __attribute__((noinline)) {  \
    auto* address = &variable;        \
    asm volatile("" : "+r"(address)); \
    return address;                   \
  }())
#else
#define _MB_OF_THIS_CORE(variable) variable
#endif

// Code with no lines of its own takes the line of the call that it is inlined at, which is the user's. That holds from
// here to the last header, after which the translator ends it.
#if defined(_MB_DIAGNOSTIC) && defined(__clang__)
#define _MB_HIDE_LINES _Pragma("clang attribute push(__attribute__((nodebug)), apply_to = hasType(functionType))")
#define _MB_SHOW_LINES _Pragma("clang attribute pop")
#else
#define _MB_HIDE_LINES
#define _MB_SHOW_LINES
#endif
_MB_HIDE_LINES;

_MB_NAMESPACE(_mb)

template <class A, class B>
constexpr bool same = false;
template <class A>
constexpr bool same<A, A> = true;

template <class T, class... Options>
constexpr bool one_of = (same<T, Options> || ...);

template <bool>
struct Choice {
  template <class A, class>
  using type = A;
};
template <>
struct Choice<false> {
  template <class, class B>
  using type = B;
};
template <bool Condition, class A, class B>
using Choose = typename Choice<Condition>::template type<A, B>;

template <class T>
struct Strip {
  using type = T;
};
template <class T>
struct Strip<const T> : Strip<T> {};
template <class T>
struct Strip<volatile T> : Strip<T> {};
template <class T>
struct Strip<const volatile T> : Strip<T> {};
template <class T>
struct Strip<T&> : Strip<T> {};
template <class T>
struct Strip<T&&> : Strip<T> {};
template <class T>
using Bare = typename Strip<T>::type;

template <class T>
struct Writable {
  using Type = T;
};
template <class T>
struct Writable<const T> : Writable<T> {};

template <class T>
constexpr bool is_pointer = false;
template <class T>
constexpr bool is_pointer<T*> = true;

template <class T>
constexpr bool is_reference = false;
template <class T>
constexpr bool is_reference<T&> = true;

// Keeps a parameter out of template deduction.
template <class T>
using Exactly = typename Strip<T>::type;

// Room for a threadgroup variable. Shaders read an array of scalars as vectors, too.
template <class T>
struct alignas(sizeof(T) >= 16 && alignof(T) < 16 ? 16 : alignof(T)) Bytes {
  char bytes[sizeof(T)];
};

template <class T>
T&& some();

template <class To, class From>
constexpr _MB_INLINE To bits_as(const From& value) {
  return __builtin_bit_cast(To, value);
}

template <class T>
_MB_INLINE T read_anywhere(const T* address) {
#ifdef __CUDACC__
  // The compiler would take the low bits to be zero.
  unsigned long bits = reinterpret_cast<unsigned long>(address);
  asm("" : "+l"(bits));
  if (bits % sizeof(T) == 0) return *address;
  T value;
  for (unsigned i = 0; i < sizeof(T); i++)
    reinterpret_cast<char*>(&value)[i] = reinterpret_cast<const volatile char*>(bits)[i];
  return value;
#else
  return *address;
#endif
}

constexpr float infinity = __builtin_bit_cast(float, 0x7f800000u);
constexpr float not_a_number = __builtin_bit_cast(float, 0x7fc00000u);

template <class T>
_MB_INLINE void assign(T& target, const T& value) {
  target = value;
}
template <class T, int N>
_MB_INLINE void assign(T (&target)[N], const T (&value)[N]) {
  for (int i = 0; i < N; i++) assign(target[i], value[i]);
}

_MB_END
