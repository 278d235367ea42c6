// The types for which Apple's library has overloads. Ours takes any, and kernel/msl/rules marks the calls that are
// to be held to these.
#pragma once

#include "vectors.h"

_MB_NAMESPACE(_mb)

struct Strict;

// Apple's functions take no template arguments, so `max<float>(a, b)` can only mean one of the shader's own.
template <class Mode>
concept Strictness = one_of<Mode, void, Strict>;

// Metal has no function for bfloat, which is widened, and so is the result.
template <class Mode, class T>
using Operand = Choose<same<Mode, Strict> && same<T, Bfloat>, float, T>;

// Whether one of the types is a `T`, for each `T` that has an overload. Scalars of two such types make a call
// ambiguous.
template <class... Operands>
constexpr int floating_overloads = one_of<float, Operands...> + one_of<Half, Operands...>;
template <class... Operands>
constexpr int integer_overloads =
    one_of<char, Operands...> + one_of<unsigned char, Operands...> + one_of<short, Operands...> +
    one_of<unsigned short, Operands...> + one_of<int, Operands...> + one_of<unsigned, Operands...> +
    one_of<long, Operands...> + one_of<unsigned long, Operands...>;

template <class Mode, bool TakesIntegers, class... Operands>
constexpr bool has_one_overload() {
  if constexpr (same<Mode, Strict> && !((Vector<Operands> || same<Operands, Bfloat>) || ...)) {
    constexpr int floats = floating_overloads<Operands...>;
    static_assert(TakesIntegers || floats > 0,
                  "this call is ambiguous, since the function takes half or float and no integer: "
                  "cast with float(n), or write 2.0f for 2");
    static_assert(floats + TakesIntegers * integer_overloads<Operands...> <= 1,
                  "this call is ambiguous, since its arguments differ in type: "
                  "cast them to one, or give numbers a suffix, as in 0.0f, 0.0h and 1u");
  }
  return true;
}

// The operands for which kernel/msl/translate/overload-ranks.ts adds an overload.
template <class... Operands>
concept WidenToFloat = (Floating<Operands> && ...) && (SmallFloat<Operands> || ...);

enum class AtomicUse { access, arithmetic, integer, wide };

template <AtomicUse Use, class Pointer>
constexpr _MB_INLINE Pointer atomic_for(Pointer object) {
  constexpr bool is_atomic = requires { object->_mb_address(); };
  static_assert(is_atomic,
                "an atomic function needs a pointer to an atomic type: declare the memory atomic_uint, atomic_int or "
                "atomic_float, and pass an element's address, as in &counts[i]");
  if constexpr (is_atomic) {
    using T = Bare<decltype(*object->_mb_address())>;
    if constexpr (same<T, unsigned long>) {
      static_assert(Use == AtomicUse::wide,
                    "an atomic_ulong has only atomic_min_explicit and atomic_max_explicit: use atomic_uint");
    } else if constexpr (Use == AtomicUse::wide) {
      static_assert(same<T, unsigned long>,
                    "atomic_min_explicit and atomic_max_explicit are for atomic_ulong: "
                    "write atomic_fetch_min_explicit or atomic_fetch_max_explicit");
    } else if constexpr (same<T, float>) {
      static_assert(Use != AtomicUse::integer,
                    "an atomic_float can only be added to, subtracted from or exchanged: "
                    "loop on atomic_compare_exchange_weak_explicit for anything else");
    } else {
      static_assert(one_of<T, int, unsigned> || (same<T, bool> && Use == AtomicUse::access),
                    "Metal has no such atomic function for this type: use atomic_int, atomic_uint or atomic_float");
    }
  }
  return object;
}

template <class T>
constexpr _MB_INLINE T lane_data(T value) {
  static_assert(!one_of<Element<T>, bool, Bfloat, long, unsigned long>,
                "SIMD functions take no bool, bfloat or 64-bit integer: "
                "convert it to uint or float, or shuffle as_type<uint2>(x)");
  return value;
}

_MB_END
