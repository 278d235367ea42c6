// SIMD operations on an NVIDIA GPU, whose warps have the same 32 lanes.
#pragma once

#include "../common.h"

_MB_NAMESPACE(_mb)

_MB_INLINE unsigned this_lane() {
  unsigned lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

// Any type, a word at a time.
template <class T, class Move>
_MB_INLINE T move_words(T value, Move move) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof value);
  _MB_EACH_LANE for (unsigned& word : words) word = move(word);
  memcpy(&value, words, sizeof value);
  return value;
}

template <class T>
_MB_INLINE T from_lane(unsigned active, T value, unsigned source) {
  return move_words(value, [=](unsigned word) { return __shfl_sync(active, word, source); });
}

template <class Source, unsigned Width>
struct Shuffle {
  template <class Result, class T>
  static _MB_INLINE T apply(T value, unsigned operand, unsigned active) {
    const unsigned base = this_lane() & -Width;
    const unsigned source = base + Source::of(this_lane() - base, operand, Width, active >> base) % Width;
    if (active == ~0u) return from_lane(~0u, value, source);
    value = from_lane(active, value, source);
    return active >> source & 1 ? value : T();
  }
};

// For a warp with gaps, which a butterfly cannot cross: combines the active lanes of this group that are below `end`.
template <class Combine, unsigned Width, class T>
__noinline__ T fold_active(T value, unsigned active, unsigned end) {
  T result = Combine::template identity<T>();
  for (unsigned rest = active; rest != 0; rest &= rest - 1) {
    const unsigned source = __ffs(rest) - 1;
    const T other = from_lane(active, value, source);
    if (source / Width == this_lane() / Width && source < end) result = Combine::of(result, other);
  }
  return result;
}

template <class Combine, unsigned Width>
struct Reduce {
  template <class Result, class T>
  static _MB_INLINE T apply(T value, unsigned, unsigned active) {
    if (active != ~0u) return fold_active<Combine, Width>(value, active, 32);
    _MB_EACH_LANE for (unsigned step = Width / 2; step > 0; step /= 2) {
      value = Combine::of(value, move_words(value, [=](unsigned word) { return __shfl_xor_sync(~0u, word, step); }));
    }
    return value;
  }
};

template <class Combine, unsigned Width, bool Inclusive>
struct Scan {
  template <class Result, class T>
  static _MB_INLINE T apply(T value, unsigned, unsigned active) {
    if (active != ~0u) return fold_active<Combine, Width>(value, active, this_lane() + Inclusive);
    const auto below = [&](unsigned step) {
      return move_words(value, [=](unsigned word) { return __shfl_up_sync(~0u, word, step); });
    };
    _MB_EACH_LANE for (unsigned step = 1; step < Width; step *= 2) {
      const T other = below(step);
      if (this_lane() % Width >= step) value = Combine::of(other, value);
    }
    if constexpr (Inclusive) return value;
    const T previous = below(1);
    return this_lane() % Width == 0 ? Combine::template identity<T>() : previous;
  }
};

template <class Verdict, unsigned Width>
struct Vote {
  template <class Result>
  static _MB_INLINE Result apply(bool value, unsigned, unsigned active) {
    const unsigned base = this_lane() & -Width, group = ~0u >> (32 - Width);
    return Verdict::of(__ballot_sync(active, value) >> base & group, active >> base & group, this_lane() - base);
  }
};

struct Here {
  unsigned site;

  _MB_INLINE Here(unsigned site) : site(site) {}
  _MB_INLINE unsigned lane() const { return this_lane(); }

  template <class Operation, class Result, class T>
  _MB_INLINE Result run(T value, unsigned operand = 0) const {
    return Operation::template apply<Result>(value, operand, active_lanes());
  }

  _MB_INLINE void meet() const { __syncwarp(active_lanes()); }
};

_MB_END
