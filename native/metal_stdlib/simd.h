// The functions of SIMD groups (32 lanes) and quad groups (4).
#pragma once

#ifdef __CUDACC__
#include "runtime/cuda_lanes.h"
#else
#include "runtime/cpu_lanes.h"
#endif

// Every function's last parameter says where it is called from, which decides how the lanes meet. Inside braces, GCC
// would give this header's line.
#define _MB_WHERE Where where = __builtin_LINE()

_MB_NAMESPACE(_mb)

#define _MB_SOURCE(Name, expression)                                                                  \
  struct Name {                                                                                       \
    static _MB_INLINE unsigned of(unsigned lane, unsigned operand, unsigned width, unsigned active) { \
      return expression;                                                                              \
    }                                                                                                 \
  };

_MB_INLINE unsigned lowest_lane(unsigned active) {
#ifdef __CUDACC__
  return __ffs(active) - 1;
#else
  return __builtin_ctz(active | 1u << 31);
#endif
}

// A lane at the edge keeps its own value.
_MB_SOURCE(Up, lane >= operand ? lane - operand : lane)
_MB_SOURCE(Down, lane + operand < width ? lane + operand : lane)
_MB_SOURCE(Named, operand)
_MB_SOURCE(Flipped, lane ^ operand)
_MB_SOURCE(RotatedUp, lane - operand)
_MB_SOURCE(RotatedDown, lane + operand)
_MB_SOURCE(First, lowest_lane(active))

#define _MB_COMBINE(Name, expression, neutral) \
  struct Name {                                \
    template <class T>                         \
    static _MB_INLINE T of(T a, T b) {         \
      return T(expression);                    \
    }                                          \
    template <class T>                         \
    static _MB_INLINE T identity() {           \
      using E = Element<T>;                    \
      return T(E(neutral));                    \
    }                                          \
  };

// Minimum and maximum ignore a NaN.
template <class E, bool Highest>
constexpr auto extreme() {
  if constexpr (Floating<E>) return not_a_number;
  else return Highest ? highest<E> : lowest<E>;
}

_MB_COMBINE(Sum, a + b, 0)
_MB_COMBINE(Product, a* b, 1)
_MB_COMBINE(Minimum, metal::min(a, b), (extreme<E, true>()))
_MB_COMBINE(Maximum, metal::max(a, b), (extreme<E, false>()))
_MB_COMBINE(And, a& b, ~0ul)
_MB_COMBINE(Or, a | b, 0)
_MB_COMBINE(Xor, a ^ b, 0)

template <class Bits, unsigned Width>
struct Ballot {
  using vote_t = Bits;
  Bits bits;

  Ballot() = default;
  constexpr explicit Ballot(Bits bits) : bits(bits) {}
  constexpr explicit operator Bits() const { return bits; }
  constexpr bool all() const { return unsigned(bits) == ~0u >> (32 - Width); }
  constexpr bool any() const { return bits != 0; }

  static _MB_INLINE Ballot of(unsigned votes, unsigned, unsigned) { return Ballot(votes); }
};

struct AllVote {
  static _MB_INLINE bool of(unsigned votes, unsigned active, unsigned) { return votes == active; }
};
struct AnyVotes {
  static _MB_INLINE bool of(unsigned votes, unsigned, unsigned) { return votes != 0; }
};
struct IsFirst {
  static _MB_INLINE bool of(unsigned, unsigned active, unsigned lane) { return lane == lowest_lane(active); }
};

// Within each run of `modulo` lanes, the lanes that a shift leaves empty take values from `filling`. That is a
// rotation, in which the lanes that go round the end send their filling.
template <class T, class Where>
_MB_INLINE auto shuffle_and_fill(T data, T filling, int offset, unsigned modulo, const Where& where) {
  const unsigned lane = where.lane(), place = lane % modulo;
  const unsigned source = lane - place + (place + offset) % modulo;
  return where.template run<Shuffle<Named, 32>, T>(place - offset < modulo ? data : filling, source);
}

_MB_END

_MB_NAMESPACE(metal)

using simd_vote = _mb::Ballot<ulong, 32>;
using quad_vote = _mb::Ballot<ushort, 4>;

#define _MB_ON_VALUE(name, ...)                       \
  template <class T, class Where = _mb::Here>         \
    requires _mb::Numeric<T>                          \
  _MB_INLINE auto name(T value, _MB_WHERE) {          \
    return where.template run<__VA_ARGS__, T>(value); \
  }
#define _MB_SHUFFLE(name, Source, width)                                            \
  template <class T, class Where = _mb::Here>                                       \
    requires _mb::Numeric<T>                                                        \
  _MB_INLINE auto name(T value, ushort operand, _MB_WHERE) {                        \
    return where.template run<_mb::Shuffle<_mb::Source, width>, T>(value, operand); \
  }
#define _MB_FILL(name, sign, width)                                                               \
  template <_mb::Numeric T, class Where = _mb::Here>                                              \
  _MB_INLINE auto name(T data, _mb::Exactly<T> filling, ushort delta, ushort modulo, _MB_WHERE) { \
    return _mb::shuffle_and_fill(data, filling, sign delta, modulo, where);                       \
  }                                                                                               \
  template <_mb::Numeric T, class Where = _mb::Here>                                              \
    requires(__is_class(Where))                                                                   \
  _MB_INLINE auto name(T data, _mb::Exactly<T> filling, ushort delta, _MB_WHERE) {                \
    return _mb::shuffle_and_fill(data, filling, sign delta, width, where);                        \
  }
#define _MB_VOTE(name, parameter, vote, Verdict, Result, width)         \
  template <class Where = _mb::Here>                                    \
  _MB_INLINE auto name(parameter _MB_WHERE) {                           \
    return where.template run<_mb::Vote<Verdict, width>, Result>(vote); \
  }
#define _MB_CONDITION bool condition,

#define _MB_GROUP_FUNCTIONS(group, width)                                               \
  _MB_SHUFFLE(group##_shuffle, Named, width)                                            \
  _MB_SHUFFLE(group##_broadcast, Named, width)                                          \
  _MB_SHUFFLE(group##_shuffle_up, Up, width)                                            \
  _MB_SHUFFLE(group##_shuffle_down, Down, width)                                        \
  _MB_SHUFFLE(group##_shuffle_xor, Flipped, width)                                      \
  _MB_SHUFFLE(group##_shuffle_rotate_up, RotatedUp, width)                              \
  _MB_SHUFFLE(group##_shuffle_rotate_down, RotatedDown, width)                          \
  _MB_FILL(group##_shuffle_and_fill_up, -, width)                                       \
  _MB_FILL(group##_shuffle_and_fill_down, +, width)                                     \
  _MB_ON_VALUE(group##_broadcast_first, _mb::Shuffle<_mb::First, width>)                \
  _MB_ON_VALUE(group##_sum, _mb::Reduce<_mb::Sum, width>)                               \
  _MB_ON_VALUE(group##_product, _mb::Reduce<_mb::Product, width>)                       \
  _MB_ON_VALUE(group##_min, _mb::Reduce<_mb::Minimum, width>)                           \
  _MB_ON_VALUE(group##_max, _mb::Reduce<_mb::Maximum, width>)                           \
  _MB_ON_VALUE(group##_and, _mb::Reduce<_mb::And, width>)                               \
  _MB_ON_VALUE(group##_or, _mb::Reduce<_mb::Or, width>)                                 \
  _MB_ON_VALUE(group##_xor, _mb::Reduce<_mb::Xor, width>)                               \
  _MB_ON_VALUE(group##_prefix_inclusive_sum, _mb::Scan<_mb::Sum, width, true>)          \
  _MB_ON_VALUE(group##_prefix_exclusive_sum, _mb::Scan<_mb::Sum, width, false>)         \
  _MB_ON_VALUE(group##_prefix_inclusive_product, _mb::Scan<_mb::Product, width, true>)  \
  _MB_ON_VALUE(group##_prefix_exclusive_product, _mb::Scan<_mb::Product, width, false>) \
  _MB_VOTE(group##_all, _MB_CONDITION, condition, _mb::AllVote, bool, width)            \
  _MB_VOTE(group##_any, _MB_CONDITION, condition, _mb::AnyVotes, bool, width)           \
  _MB_VOTE(group##_ballot, _MB_CONDITION, condition, group##_vote, group##_vote, width) \
  _MB_VOTE(group##_active_threads_mask, , true, group##_vote, group##_vote, width)      \
  _MB_VOTE(group##_is_first, , true, _mb::IsFirst, bool, width)

_MB_GROUP_FUNCTIONS(simd, 32)
_MB_GROUP_FUNCTIONS(quad, 4)

_MB_INLINE void simdgroup_barrier(_mb::Fence fence) {
#ifdef _MB_CHECKED
  _mb_simd(fence.site, nullptr, nullptr);
  _mb_checked_lane_barrier(fence.site, unsigned(fence.flags));
#else
  _mb::Here{fence.site}.meet();
#endif
}

// What kernel/msl/lockstep adds to code that counts on its lanes running in step. The checker judges the code without
// it.
enum __Lockstep { __in_lockstep };

_MB_INLINE void simdgroup_barrier(__Lockstep, unsigned site = __builtin_LINE()) {
#ifndef _MB_CHECKED
  _mb::Here{site}.meet();
#endif
}

_MB_END
